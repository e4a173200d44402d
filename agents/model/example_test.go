package model_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/orchestrator/orchestrator/agents/model"
	"github.com/orchestrator/orchestrator/agents/model/modeltest"
	"github.com/orchestrator/orchestrator/agents/reply"
)

type grade struct {
	Score   float64  `json:"score"`
	Reasons []string `json:"reasons"`
}

func (grade) Shape(s reply.Shape) {
	s.Field("score").Range(0, 10)
	s.Field("reasons").Items(0, 3)
}

func ExampleAskJSON() {
	server := modeltest.Start().Say("grader", `{"score": 85}`, `Sorry! {"score": "85%", "reasons": "clear"}`)
	defer server.Close()
	client, err := model.New(model.FromEnv(server.Getenv)) // os.Getenv in a real program
	if err != nil {
		log.Print(err)
		return
	}

	budget := model.NewBudget(model.Limits{Tokens: 10_000}, model.Usage{})
	ctx := model.WithAccount(context.Background(), budget)
	answer, err := model.AskJSON[grade](ctx, client, model.Request{
		Agent:    "grader",
		Messages: []model.Message{{Role: model.User, Content: "Grade this name from 0 to 10: parseConfig"}},
	}, nil)
	fmt.Println(answer, err, budget.Paid().Calls)
	// Output: {8.5 [clear]} <nil> 2
}

func ExampleBudget() {
	server := modeltest.Start().Queue(modeltest.Anyone, modeltest.Reply{Text: "Hello.", Input: 400, Output: 80})
	defer server.Close()
	client := server.Client()

	budget := model.NewBudget(model.Limits{Tokens: 1000}, model.Usage{})
	ctx := model.WithAccount(context.Background(), budget)
	var err error
	for err == nil {
		_, err = client.Complete(ctx, model.Request{Messages: []model.Message{{Role: model.User, Content: "Hi"}}})
	}
	fmt.Println(errors.Is(err, model.ErrBudget), budget.Paid().Tokens())
	// Output: true 960
}
