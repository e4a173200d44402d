package agents

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/orchestrator/orchestrator/specs"
)

// The limits on [Lessons], which are part of most prompts.
const (
	MaxLessons      = 10
	MaxLessonLength = 200 // characters
)

// Lessons are short facts about a repository that apply to more than one task, oldest first.
type Lessons []string

// With returns l with the lessons from the failed rounds of review's change, if that change is
// mergeable or only awaits confirmation. A repeated lesson becomes the newest. Beyond MaxLessons the oldest are dropped.
func (l Lessons) With(review specs.Review) Lessons {
	if !review.Mergeable() && !review.AwaitsConfirmation() {
		return l
	}
	for _, round := range review.PR.Plan.Spec.Tries {
		lesson := strings.Join(strings.Fields(round.Lesson), " ")
		if !strings.Contains(lesson, " ") || utf8.RuneCountInString(lesson) > MaxLessonLength { // one word, such as "none"
			continue
		}
		l = append(slices.DeleteFunc(slices.Clone(l), func(known string) bool { return specs.IsSameIdea(known, lesson) }), lesson)
	}
	return l[max(len(l)-MaxLessons, 0):]
}

// format returns l as a section that follows the team's notes in a prompt.
func (l Lessons) format() string {
	if len(l) == 0 {
		return ""
	}
	return "\n\nLessons from earlier changes:\n- " + strings.Join(l, "\n- ")
}

// WithLessons returns t with lessons as its Lessons.
func (t Team) WithLessons(lessons Lessons) Team {
	t.Lessons = lessons
	return t
}
