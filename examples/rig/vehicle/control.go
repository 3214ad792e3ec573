package main

import (
	"context"
	"fmt"

	"github.com/opscast/opscast/examples/rig/types/rig"
	"github.com/opscast/opscast/ops"
)

func (v *vehicle) obey(ctx context.Context) error {
	commands, err := ops.NewSubscriber[*rig.Command](v.bus, "Commands", &ops.SubscriberOptions{
		Name: v.name, Keys: []string{v.name}, Validate: true,
	})
	if err != nil {
		return err
	}
	state, err := ops.NewPublisher[*rig.State](v.bus, "State", &ops.PublisherOptions{Name: v.name, Key: v.name})
	if err != nil {
		return err
	}
	for speed := 0.0; ; {
		if err := state.Write(ctx, &rig.State{Speed: speed}); err != nil {
			return err
		}
		command, err := commands.Next(ctx)
		if err != nil {
			return err
		}
		speed = command.Data.Speed
		fmt.Printf("%s obeys: %g m/s\n", v.name, speed)
		v.mu.Lock()
		v.speed = speed
		v.mu.Unlock()
	}
}

func (v *vehicle) answer(ctx context.Context) error {
	server, err := ops.NewServer[*rig.TripRequest, *rig.TripReply](v.bus, "TripRequests", "TripReplies", nil)
	if err != nil {
		return err
	}
	return server.Serve(ctx, func(_ context.Context, request ops.Sample[*rig.TripRequest]) (*rig.TripReply, error) {
		if request.Data.Vehicle != v.name {
			return nil, ops.ErrNoReply
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		return &rig.TripReply{Vehicle: v.name, Metres: v.metres}, nil
	})
}
