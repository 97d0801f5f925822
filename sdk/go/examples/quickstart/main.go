// Quickstart registers a tool and streams an answer. It reads AGENTKERNEL_URL and AGENTKERNEL_TOKEN.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"agentkernel.internal/agentkernel"
	"agentkernel.internal/agentkernel/protocol"
)

func getTime(context.Context, struct{}) (string, error) {
	return time.Now().Format(time.DateTime), nil
}

func main() {
	if err := chat(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func chat(ctx context.Context) error {
	client, err := agentkernel.Connect(ctx, agentkernel.Options{})
	if err != nil {
		return err
	}
	defer client.Close()

	session := client.NewSession()
	if err := session.Register(ctx, agentkernel.NewTool("get_time", "Get the current time.", getTime)); err != nil {
		return err
	}
	run, err := session.Stream(ctx, protocol.Send{Message: "What time is it?"})
	if err != nil {
		return err
	}
	for event, err := range run.Events(ctx) {
		if err != nil {
			return err
		}
		fmt.Print(event.Text)
	}
	fmt.Println()
	return nil
}
