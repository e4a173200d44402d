package study

import (
	"strings"
	"testing"
)

// FuzzProgramText gives each input to the parsers of a program's tasks and results, and of the reflector's response.
func FuzzProgramText(f *testing.F) {
	f.Add(`{"score": "0.5", "solved": 0, "cost_usd": 1e-3, "feedback": ["a"]}`)
	f.Add("{\"id\": 1}\r\n\r\n{\"id\": \"b\", \"answer\": null}")
	f.Add(`[{"id": 1}, {"id": 2}]`)
	f.Add("Here:\n```prompt\nBe brief.\n\n<example>\na: b\n</example>\n\nRespond with the a only.\n\n{input}\n```")
	f.Fuzz(func(t *testing.T, input string) {
		if r, err := parseProgramResult([]byte(input)); err == nil && !(r.score >= 0 && r.score <= 1) || !(r.costUSD >= 0) {
			t.Fatalf("%q gave the result %+v", input, r)
		}
		tasks, _ := parseProgramTasks(input)
		for _, task := range tasks {
			if _, err := getTaskID(task); err != nil {
				t.Fatalf("%q gave the task %s: %v", input, task, err)
			}
		}
		target, content, err := parseRewrite(input, []text{{name: "prompt"}})
		if target = target.withContent(content); err == nil {
			for _, example := range target.examples {
				if !strings.Contains(target.render(), example) {
					t.Fatalf("the example %q of %q was lost", example, input)
				}
			}
		}
	})
}
