package github

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	gh "github.com/google/go-github/v60/github"

	"github.com/orchestrator/orchestrator/internal/secret"
	"github.com/orchestrator/orchestrator/specs"
)

// Pull is a pull request.
type Pull struct {
	Number           int
	Title, Body, URL string
	Author           string
	// Branch is merged into Base. Head is its commit.
	Branch, Base, Head  string
	Open, Draft, Merged bool
	// Fork is set if the branch is in another repository, even a deleted one.
	Fork   bool
	Closed time.Time

	nodeID    string
	files     int
	mergeable *bool
}

func convertPull(p *gh.PullRequest) Pull {
	head, base := p.GetHead(), p.GetBase()
	return Pull{
		Number: p.GetNumber(), Title: p.GetTitle(), Body: p.GetBody(), URL: p.GetHTMLURL(), Author: p.GetUser().GetLogin(),
		Branch: head.GetRef(), Base: base.GetRef(), Head: head.GetSHA(),
		Open: p.GetState() == "open", Draft: p.GetDraft(), Merged: p.GetMerged() || !p.GetMergedAt().IsZero(),
		Fork:   head.GetRepo().GetFullName() != base.GetRepo().GetFullName(),
		Closed: p.GetClosedAt().Time, nodeID: p.GetNodeID(), files: p.GetChangedFiles(),
	}
}

// GetPull returns the current state of the pull request with the given number.
func (r *Repo) GetPull(ctx context.Context, number int) (Pull, error) {
	found, _, err := r.api.PullRequests.Get(ctx, r.owner, r.name, number)
	if err != nil {
		return Pull{}, wrapError(fmt.Sprintf("read the pull request #%d", number), err)
	}
	pull := convertPull(found)
	pull.mergeable = found.Mergeable
	return pull, nil
}

// FindPull returns the open pull request from branch of this repository, otherwise the newest closed one, otherwise the
// zero Pull.
func (r *Repo) FindPull(ctx context.Context, branch string) (newest Pull, err error) {
	found, err := listAllPages("list pull requests", func(page gh.ListOptions) ([]*gh.PullRequest, *gh.Response, error) {
		options := &gh.PullRequestListOptions{State: "all", Head: r.owner + ":" + branch, ListOptions: page}
		return r.api.PullRequests.List(ctx, r.owner, r.name, options)
	})
	for _, p := range found {
		switch pull := convertPull(p); {
		case pull.Fork || pull.Branch != branch:
		case pull.Open:
			return pull, nil
		case pull.Number > newest.Number:
			newest = pull
		}
	}
	return newest, err
}

const draftTitle = "Draft: "

// OpenPull opens a pull request with the Title, Body, Branch, Base and Draft of request, or returns the one that is
// already open from that branch. If the repository does not support drafts, the title gets a "Draft: " prefix.
func (r *Repo) OpenPull(ctx context.Context, request Pull) (pull Pull, err error) {
	exists := func() (bool, error) {
		found, err := r.FindPull(ctx, request.Branch)
		pull = found
		return pull.Open, err
	}
	err = r.writeOnce(ctx, func() error {
		created, _, err := r.api.PullRequests.Create(ctx, r.owner, r.name, &gh.NewPullRequest{
			Title: new(truncateText(request.Title, maxTitle)), Body: new(truncateText(request.Body, MaxBody)),
			Head: &request.Branch, Base: &request.Base, Draft: &request.Draft,
		})
		pull = convertPull(created)
		return wrapError("open a pull request from "+request.Branch, err)
	}, exists)
	if getHTTPStatus(err) != http.StatusUnprocessableEntity {
		return pull, err
	}
	if open, err := exists(); open || err != nil {
		return pull, err
	}
	if request.Draft && strings.Contains(err.Error(), "Draft pull requests are not supported") {
		request.Title, request.Draft = draftTitle+request.Title, false
		return r.OpenPull(ctx, request)
	}
	return Pull{}, err
}

// SetPullBody replaces the body of the pull request with the given number.
func (r *Repo) SetPullBody(ctx context.Context, number int, body string) error {
	_, _, err := r.api.PullRequests.Edit(ctx, r.owner, r.name, number, &gh.PullRequest{Body: new(truncateText(body, MaxBody))})
	return wrapError(fmt.Sprintf("edit the pull request #%d", number), err)
}

// SetDraft converts pull to a draft, or marks it ready for review. Only the GraphQL API supports this.
func (r *Repo) SetDraft(ctx context.Context, pull Pull, draft bool) error {
	if title, marked := strings.CutPrefix(pull.Title, draftTitle); marked && !draft && !pull.Draft { // see OpenPull
		_, _, err := r.api.PullRequests.Edit(ctx, r.owner, r.name, pull.Number, &gh.PullRequest{Title: &title})
		return wrapError(fmt.Sprintf("rename the pull request #%d", pull.Number), err)
	}
	if pull.Draft == draft {
		return nil
	}
	mutation := "markPullRequestReadyForReview"
	if draft {
		mutation = "convertPullRequestToDraft"
	}
	query := fmt.Sprintf("mutation { %s(input: {pullRequestId: %q}) { clientMutationId } }", mutation, pull.nodeID)
	// This is /graphql on github.com, and /api/graphql beside Enterprise Server's /api/v3.
	request, err := r.api.NewRequest(http.MethodPost, "../graphql", map[string]string{"query": query})
	var response struct{ Errors []gh.Error }
	if err == nil {
		_, err = r.api.Do(ctx, request, &response)
	}
	if err == nil && len(response.Errors) > 0 {
		return fmt.Errorf("%w: %s: %s", ErrFailed, mutation, response.Errors[0].Message)
	}
	return wrapError(mutation, err)
}

// GetChange reads the diff of pull through the API, without fetching its code. If GitHub omits the patch of any file,
// the result has a concern with the file count. So it does for secret files, which are omitted: those with secret names,
// the targets of new links with such names, and secretPaths.
func (r *Repo) GetChange(ctx context.Context, pull Pull, secretPaths ...string) (specs.PR, error) {
	files, err := listAllPages("list the changed files", func(page gh.ListOptions) ([]*gh.CommitFile, *gh.Response, error) {
		return r.api.PullRequests.ListFiles(ctx, r.owner, r.name, pull.Number, &page)
	})
	pr, omittedCount := specs.PR{Commit: pull.Head}, max(pull.files-len(files), 0)
	secretPaths = slices.Concat(secretPaths, listNewSecretLinkTargets(files))
	isSecret := func(name string) bool { return secret.IsSecretPath(name) || slices.Contains(secretPaths, name) }
	var diff strings.Builder
	for _, file := range files {
		pr.Files = append(pr.Files, file.GetFilename())
		pr.Added += file.GetAdditions()
		pr.Deleted += file.GetDeletions()
		before, after := formatDiffPath("a/", file.GetFilename()), formatDiffPath("b/", file.GetFilename())
		switch old := file.GetPreviousFilename(); {
		case isSecret(file.GetFilename()) || isSecret(old):
			omittedCount++
		case file.GetPatch() != "":
			fmt.Fprintf(&diff, "diff --git %s %s\n--- %[1]s\n+++ %[2]s\n%s\n", before, after, strings.TrimSuffix(file.GetPatch(), "\n"))
		case old != "" && file.GetChanges() == 0:
			fmt.Fprintf(&diff, "diff --git %s %s\nsimilarity index 100%%\nrename from %s\nrename to %s\n",
				formatDiffPath("a/", old), after, formatDiffPath("", old), formatDiffPath("", file.GetFilename()))
		default:
			omittedCount++
		}
	}
	pr.Diff = diff.String()
	if omittedCount > 0 {
		concern := fmt.Sprintf("%d of the files contain secrets or have no diff on GitHub, so the review is partial", omittedCount)
		pr.Concerns = []specs.Concern{{Kind: specs.ConcernKind(concern)}}
	}
	return pr, err
}

// formatDiffPath returns prefix+path, quoted as git does if it contains special characters.
func formatDiffPath(prefix, path string) string {
	if quoted := strconv.Quote(prefix + path); quoted != `"`+prefix+path+`"` {
		return quoted
	}
	return prefix + path
}

// MergePull merges a pull request only if its head is commit; otherwise the error matches [ErrMoved]. method is "merge"
// (the default), "squash" or "rebase".
func (r *Repo) MergePull(ctx context.Context, number int, commit, method string) error {
	for attempt := range maxAttempts { // GitHub computes "mergeable" asynchronously
		pull, err := r.GetPull(ctx, number)
		if err != nil || pull.Merged {
			return err
		}
		if pull.mergeable != nil && !*pull.mergeable {
			return fmt.Errorf("%w: it conflicts with %s", ErrUnmergeable, pull.Base)
		} else if pull.mergeable != nil {
			break
		}
		if err := sleepContext(ctx, r.client.config.Backoff<<attempt); err != nil {
			return err
		}
	}
	err := r.writeOnce(ctx, func() error {
		_, _, err := r.api.PullRequests.Merge(ctx, r.owner, r.name, number, "", &gh.PullRequestOptions{SHA: commit, MergeMethod: method})
		return wrapError(fmt.Sprintf("merge #%d", number), err)
	}, func() (bool, error) {
		pull, err := r.GetPull(ctx, number)
		return pull.Merged, err
	})
	switch getHTTPStatus(err) {
	case http.StatusConflict:
		return fmt.Errorf("%w: %w", ErrMoved, err)
	case http.StatusMethodNotAllowed:
		return fmt.Errorf("%w: %w", ErrUnmergeable, err)
	}
	return err
}
