package main

import (
	"context"
	"errors"
	"time"

	"github.com/opscast/opscast/examples/rig/types/rig"
	"github.com/opscast/opscast/ops"
)

func (v *vehicle) sendWheels(ctx context.Context) error {
	pub, err := ops.NewPublisher[*rig.Wheel](v.bus, "Wheels", &ops.PublisherOptions{Name: v.name})
	if err != nil {
		return err
	}
	const period = 10 * time.Millisecond
	var wheel rig.Wheel
	for ticks := time.Tick(period); ; <-ticks {
		wheel.Speed = v.roll(period.Seconds())
		for _, place := range []string{"fl", "fr", "rl", "rr"} {
			wheel.Key = v.name + "." + place
			// A link that is down is no reason to stop.
			if err := pub.Write(ctx, &wheel); err != nil && !errors.Is(err, ops.ErrSendFailed) {
				return err
			}
		}
		wheel.Tick++
	}
}

func (v *vehicle) sendFrames(ctx context.Context) error {
	pub, err := ops.NewPublisher[*rig.Frame](v.bus, "Camera", &ops.PublisherOptions{Name: v.name, Key: v.name})
	if err != nil {
		return err
	}
	// The picture is a gradient that scrolls.
	const size = 1920 * 1080
	gradient := make([]byte, size+256)
	for i := range gradient {
		gradient[i] = byte(i)
	}
	var frame rig.Frame
	for ticks := time.Tick(100 * time.Millisecond); ; <-ticks {
		frame.Pixels = gradient[frame.Number%256:][:size]
		if err := pub.Write(ctx, &frame); err != nil {
			return err
		}
		frame.Number++
	}
}
