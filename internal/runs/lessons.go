package runs

import (
	"context"
	"strings"

	"github.com/orchestrator/orchestrator/agents"
	"github.com/orchestrator/orchestrator/specs"
)

// lessonsDocument has a repository's lessons, one per line. A study reads it once, when it is created, and never writes it.
const lessonsDocument = "lessons"

// LoadLessons returns the lessons that earlier runs saved for repo.
func (h Host) LoadLessons(ctx context.Context, repo string) (agents.Lessons, error) {
	data, err := h.Store.Document(ctx, repo, lessonsDocument)
	return parseLessons(data), err
}

// EditLessons atomically replaces the lessons of repo with the result of edit.
func (h Host) EditLessons(ctx context.Context, repo string, edit func(agents.Lessons) (agents.Lessons, error)) error {
	return h.Store.UpdateDocument(ctx, repo, lessonsDocument, func(old []byte) ([]byte, error) {
		lessons, err := edit(parseLessons(old))
		return []byte(strings.Join(lessons, "\n")), err
	})
}

// SaveLessons adds the lessons in review, the final review of a change, to those of repo.
func (h Host) SaveLessons(ctx context.Context, repo string, review specs.Review) error {
	if len(agents.Lessons{}.With(review)) == 0 {
		return nil
	}
	return h.EditLessons(ctx, repo, func(known agents.Lessons) (agents.Lessons, error) { return known.With(review), nil })
}

func parseLessons(data []byte) agents.Lessons {
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}
