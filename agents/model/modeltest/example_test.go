package modeltest_test

import (
	"context"
	"fmt"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
)

func Example() {
	server := modeltest.Start() // in a test, modeltest.New(t)
	defer server.Close()
	server.Queue("coder", modeltest.Reply{Status: 503}).Say("coder", "first", "last")
	server.Handle(modeltest.Anyone, func(r modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: r.Agent + " said " + r.Prompt()}
	})

	client := server.Client()
	for _, agent := range []string{"coder", "judge", "coder", "coder"} {
		reply, err := client.Complete(context.Background(), model.Request{Agent: agent, Messages: []model.Message{{Content: "hi"}}})
		fmt.Println(reply.Text, err)
	}
	fmt.Println(len(server.Requests("coder")), "requests")
	// Output:
	// first <nil>
	// judge said hi <nil>
	// last <nil>
	// last <nil>
	// 4 requests
}
