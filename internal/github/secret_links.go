package github

import (
	"context"
	"path"
	"strings"

	gh "github.com/google/go-github/v60/github"

	"github.com/orchestrator/orchestrator/internal/git"
	"github.com/orchestrator/orchestrator/internal/lazy"
	"github.com/orchestrator/orchestrator/internal/secret"
)

// ListSecretLinkTargets returns the paths to which the symbolic links of commit with secret names, such as .env, lead.
func (c *Checkout) ListSecretLinkTargets(ctx context.Context, commit string) (targets []string, err error) {
	repo := git.User(c.Root())
	listing, err := repo.Run(ctx, "ls-tree", "-r", "-z", commit)
	if err != nil {
		return nil, err
	}
	blobByLink := map[string]string{}
	var pending []string
	for _, entry := range git.SplitFields(listing) {
		metadata, name, _ := strings.Cut(entry, "\t")
		if blob, isLink := strings.CutPrefix(metadata, "120000 blob "); isLink {
			blobByLink[name] = blob
			if secret.IsSecretPath(name) {
				pending = append(pending, name)
			}
		}
	}
	for ; len(pending) > 0; pending = pending[1:] {
		link := pending[0]
		blob, isLink := blobByLink[link]
		if !isLink {
			continue
		}
		delete(blobByLink, link) // links can form a cycle
		text, err := repo.Run(ctx, "cat-file", "blob", blob)
		if err != nil {
			return nil, err
		}
		target := path.Join(path.Dir(link), text)
		pending, targets = append(pending, target), append(targets, target)
	}
	return targets, nil
}

// addedLinkTarget matches the end of the patch of a symbolic link, whose content is its target without a newline.
var addedLinkTarget = lazy.Regexp(`\n\+(.+)\n\\ No newline at end of file\n?$`)

// listNewSecretLinkTargets returns the paths to which the changed files with secret names lead, if they are links.
// The API does not report file modes.
func listNewSecretLinkTargets(files []*gh.CommitFile) (targets []string) {
	for _, file := range files {
		if match := addedLinkTarget().FindStringSubmatch(file.GetPatch()); match != nil && secret.IsSecretPath(file.GetFilename()) {
			targets = append(targets, path.Join(path.Dir(file.GetFilename()), match[1]))
		}
	}
	return targets
}
