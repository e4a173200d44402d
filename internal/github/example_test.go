package github_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/orchestrator/orchestrator/internal/github"
)

func ExampleRepo_GetIssue() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"number": 7, "title": "Add --version", "body": "<!-- from a template -->Print it and exit."}`)
	}))
	defer api.Close()

	client, err := github.New(github.Config{APIURL: api.URL, Token: "a token"}) // or github.ConfigFromEnv(os.Getenv)
	if err != nil {
		log.Panic(err)
	}
	repo, err := client.Repo("acme/widgets", 0)
	if err != nil {
		log.Panic(err)
	}
	issue, err := repo.GetIssue(context.Background(), 7)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(issue.Text())
	// Output:
	// Add --version
	//
	// Print it and exit.
}
