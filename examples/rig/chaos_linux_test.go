package rig_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var (
	duration = flag.Duration("chaos", 8*time.Second, "how long the rig is harmed; from 5 minutes on, its resources must also stay flat")
	seed     = flag.Uint64("seed", 1, "chooses the faults")
)

const usualLoss = 1 // per cent, on every host of the switch

// An order is one run of drive. No two have the same speed.
type order struct {
	vehicle, speed string
	confirmed      bool
	// doubtful says that the vehicle was killed, perhaps with the order in its queue.
	doubtful bool
}

type chaos struct {
	*site
	orders []order
}

func TestTheRigUnderFaults(t *testing.T) {
	c := &chaos{site: newSite(t)}
	for _, host := range c.lan() {
		host.Loss(usualLoss)
	}
	c.harm()
	c.recover()
	for _, p := range slices.Backward(c.all) {
		p.end()
		if *duration >= 5*time.Minute && p.restarts == 0 {
			p.checkFlat()
		}
	}
	c.checkOrders()
	c.checkAuditors()
	c.checkRecording()
}

// harm deals out the faults in random order, round after round, while orders go on.
func (c *chaos) harm() {
	dice := rand.New(rand.NewPCG(*seed, 0))
	faults, dealt := c.faults(dice), 0
	// Long faults outlast every timeout of the protocol.
	longest := min(*duration/10, 14*time.Second)
	for end := time.Now().Add(*duration); time.Now().Before(end); dealt++ {
		if dealt%len(faults) == 0 {
			dice.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		f, length := faults[dealt%len(faults)], time.Duration(dice.Float64()*float64(longest))
		c.t.Logf("%s: %s for %v", time.Now().Format(time.TimeOnly), f.name, length.Round(time.Millisecond))
		mended, wait := time.Now().Add(length), func() {}
		if !f.quiet {
			wait = c.drive(c.nextVehicle())
			time.Sleep(time.Duration(dice.IntN(30)) * time.Millisecond) // so that the fault may strike in mid-order
		}
		restarts := c.vehicles["van"].restarts
		mend := f.begin()
		if wait(); c.vehicles["van"].restarts > restarts {
			for i := max(len(c.orders)-3, 0); i < len(c.orders); i++ {
				c.orders[i].doubtful = c.orders[i].vehicle == "van"
			}
		}
		for !f.quiet && time.Until(mended) > 3*time.Second {
			c.drive(c.nextVehicle())()
		}
		time.Sleep(time.Until(mended))
		mend()
		c.drive(c.nextVehicle())()
		for _, p := range c.all {
			p.measure()
		}
	}
	c.t.Logf("%d faults", dealt)
}

func (c *chaos) nextVehicle() string { return []string{"car", "van", "car"}[len(c.orders)%3] }

// drive starts an order, and returns what waits for its end.
func (c *chaos) drive(vehicle string) (wait func()) {
	n := len(c.orders)
	speed := strconv.FormatFloat(float64(1000+n)/1000, 'g', -1, 64)
	c.orders = append(c.orders, order{vehicle: vehicle, speed: speed})
	p := c.newProcess(c.gate, fmt.Sprint("drive", n), fmt.Sprintf("drive -name %s -speed %s", vehicle, speed))
	p.start()
	return func() {
		err := p.cmd.Wait()
		c.orders[n].confirmed = len(p.matches(vehicle+" has the order: (.*)")) > 0
		if replies := p.matches("(.*) has come .*"); (err == nil) != slices.Equal(replies, []string{vehicle}) {
			c.t.Errorf("order %d for the %s ended with %v and replies from %q", n, vehicle, err, replies)
		}
	}
}

// recover waits until a last order to each vehicle has shown everywhere.
func (c *chaos) recover() {
	for vehicle := range c.vehicles {
		frames := len(c.near.read("out"))
		for deadline := time.Now().Add(patience); ; {
			if c.drive(vehicle)(); c.orders[len(c.orders)-1].confirmed {
				break
			} else if time.Now().After(deadline) {
				c.t.Fatalf("the %s takes no orders\n%s", vehicle, c.vehicles[vehicle].log())
			}
		}
		speed := c.orders[len(c.orders)-1].speed
		for _, p := range []*process{c.dashboard, c.latecomer} {
			p.await("out", fmt.Sprintf("%q: ordered %s m/s, doing %[2]s m/s, frame", vehicle, speed), 0)
		}
		for _, p := range []*process{c.near, c.far} {
			for _, kind := range []string{"command", "state", "wheel"} {
				p.await("out", fmt.Sprintln(kind, vehicle, speed), 0)
			}
		}
		c.near.await("out", "frame "+vehicle, frames)
		c.client.await("out", fmt.Sprintf(`"$key":%q,"speed":%s}`, vehicle, speed), 0)
		c.client.await("out", "ops/Wheels/"+vehicle+".fl", len(c.client.read("out")))
	}
}

var (
	// A link that is killed never repeats a sample, and its successor says how many it may have left out.
	cutShort = regexp.MustCompile(`cut short.* topic=Rig/Commands samples=(\d+)`)
	// Drive waits only for the vehicle, so on a busy machine it can be gone before others have joined.
	goneEarly = regexp.MustCompile(`reason=publisher count=(\d+) topic=Commands`)
)

// checkOrders holds each witness to having got orders once and in turn, and all but
// the desk, which is cut off at times, to every confirmed one whose loss was not logged.
func (c *chaos) checkOrders() {
	var atClient, atDepot []order
	for vehicle, p := range c.vehicles {
		lacking := c.lacking(p, vehicle, vehicle+" obeys: (.*) m/s")
		if lacking = slices.DeleteFunc(lacking, func(o order) bool { return o.doubtful }); len(lacking) > 0 {
			c.t.Errorf("the %s lacks %v", vehicle, lacking)
		}
		c.lacking(c.near, vehicle, "command "+vehicle+" (.*)")
		atClient = append(atClient, c.lacking(c.client, vehicle, "ops/Commands/"+vehicle+` .*"speed":(.*)\}`)...)
		atDepot = append(atDepot, c.lacking(c.far, vehicle, "command "+vehicle+" (.*)")...)
	}
	judge := func(who string, lacking []order, logged int) {
		c.t.Logf("%s lacks %d, and %d were logged as lost", who, len(lacking), logged)
		if len(lacking) > logged {
			c.t.Errorf("%s lacks %v", who, lacking)
		}
	}
	confirmed := slices.DeleteFunc(slices.Clone(c.orders), func(o order) bool { return !o.confirmed })
	c.t.Logf("%d orders, of which %d were confirmed and the others failed", len(c.orders), len(confirmed))
	judge("the MQTT client", atClient, c.gateway.logged(goneEarly))
	judge("the depot", atDepot, c.keeper.logged(goneEarly)+c.link.logged(cutShort))
}

// lacking returns the confirmed orders that a witness did not print, and fails the
// test if it printed one that it should not have.
func (c *chaos) lacking(witness *process, vehicle, pattern string) (lacking []order) {
	got := witness.matches(pattern)
	for _, o := range c.orders {
		switch {
		case o.vehicle != vehicle:
		case len(got) > 0 && got[0] == o.speed:
			got = got[1:]
		case o.confirmed:
			lacking = append(lacking, o)
		}
	}
	if len(got) > 0 {
		c.t.Errorf("%s has orders for the %s twice, out of turn or from nowhere: %q", witness.name, vehicle, got)
	}
	return lacking
}

func (c *chaos) checkAuditors() {
	for _, p := range []*process{c.near, c.far} {
		if faults := p.matches("WRONG (.*)"); len(faults) > 0 {
			c.t.Errorf("%s found %d faults:\n%s", p.name, len(faults), strings.Join(faults[:min(len(faults), 10)], "\n"))
		}
		for _, seen := range p.matches("(?:wheel|state) (.*)") {
			vehicle, speed, _ := strings.Cut(seen, " ")
			if speed != "0" && !slices.ContainsFunc(c.orders, func(o order) bool { return o.vehicle == vehicle && o.speed == speed }) {
				c.t.Errorf("%s saw the %s at %s, which nobody ordered", p.name, vehicle, speed)
			}
		}
		c.t.Logf("%s:\n%s", p.name, strings.Join(p.matches("total (.*)"), "\n"))
	}
}

func (c *chaos) checkRecording() {
	p := c.newProcess(c.desk, "info", "opsctl info run.mcap --verify")
	p.start()
	if err := p.cmd.Wait(); err != nil || len(p.matches(`\s*(Wheels) .*`)) == 0 {
		c.t.Errorf("the recording: %v\n%s", err, p.log())
	}
	c.t.Logf("recorded:\n%s", p.read("out"))
}
