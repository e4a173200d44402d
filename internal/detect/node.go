package detect

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/orchestrator/orchestrator/internal/lazy"
)

type packageJSON struct {
	Name           string          `json:"name"`
	Main           json.RawMessage `json:"main"`
	Exports        json.RawMessage `json:"exports"`
	PackageManager string          `json:"packageManager"`
	Scripts        struct {
		Build    string `json:"build"`
		Pretest  string `json:"pretest"`
		Test     string `json:"test"`
		Posttest string `json:"posttest"`
	} `json:"scripts"`
	Dependencies    map[string]string `json:"dependencies"`
	DevDependencies map[string]string `json:"devDependencies"`
	Workspaces      json.RawMessage   `json:"workspaces"`
}

func readPackageJSON(root tree) (manifest packageJSON, found bool) {
	found = json.Unmarshal([]byte(root.readText("package.json")), &manifest) == nil
	if strings.Contains(manifest.Scripts.Test, "no test specified") { // the placeholder of npm init
		manifest.Scripts.Test = ""
	}
	return manifest, found
}

// A nodeManager is a package manager, with the commands that depend on it.
type nodeManager struct {
	name string
	// install does not write a lock file.
	install        string
	testWorkspaces string
}

var (
	// auditScript matches a script that audits dependencies, which needs the network.
	auditScript  = lazy.Regexp(`\baud(it)?\b`)
	nodeTestFile = lazy.Regexp(`[._](test|spec)\.[cm]?[jt]sx?$`)
)

func detectNode(root tree) Commands {
	manifest, found := readPackageJSON(root)
	if !found {
		return Commands{}
	}
	manager, scripts := detectNodeManager(root), manifest.Scripts
	isWorkspace := len(manifest.Workspaces) > 0 || root.has("pnpm-workspace.yaml")
	var check string
	switch {
	case manager.name == "bun" && scripts.Test != "": // "bun test" would run Bun's own runner
		check = "bun run test"
	case manager.name == "npm" && scripts.Test != "" && auditScript().MatchString(scripts.Posttest):
		check = "npm test --ignore-scripts" // skips pretest too
		if scripts.Pretest != "" {
			check = "npm run pretest && " + check
		}
	case scripts.Test != "":
		check = manager.name + " test"
	case isWorkspace && hasMemberWithTests(root):
		check = manager.testWorkspaces
	case manager.name == "bun" && root.hasFileMatching(nodeTestFile()):
		check = "bun test"
	default:
		return Commands{}
	}
	if strings.Contains(scripts.Test, "react-scripts") { // otherwise it watches for changes and never exits
		check = "CI=true " + check
	}
	if needsBuild(root, manifest, isWorkspace) { // in the check, because setup would build the unchanged source
		check = manager.name + " run build && " + check
	}
	// Yarn runs no script before an install, and a workspace's dependencies may be declared in any member.
	isMember := root.enter("..").findUp("package.json") != ""
	if len(manifest.Dependencies)+len(manifest.DevDependencies) == 0 && !isWorkspace && !isMember && manager.name == "npm" {
		return Commands{Checks: []string{check}}
	}
	return Commands{Setup: []string{manager.install}, Checks: []string{check}}
}

func hasMemberWithTests(root tree) bool {
	return slices.ContainsFunc(root.listDirectories(maxProjectDepth), func(directory string) bool {
		manifest, _ := readPackageJSON(root.enter(directory))
		return manifest.Scripts.Test != ""
	})
}

// detectNodeManager goes by the packageManager field and the lock file, which a workspace has in its root.
func detectNodeManager(project tree) nodeManager {
	bunLocks, npmLocks := []string{"bun.lock", "bun.lockb"}, []string{"package-lock.json", "npm-shrinkwrap.json"}
	markers := slices.Concat(bunLocks, npmLocks, []string{"pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock"})
	root := project.enter(cmp.Or(project.findUp(markers...), "."))
	manifest, _ := readPackageJSON(root)
	uses := func(name string, files ...string) bool {
		return strings.HasPrefix(manifest.PackageManager, name+"@") || manifest.PackageManager == "" && root.has(files...)
	}
	const pnpmWorkspaces, bunWorkspaces = "pnpm -r --if-present test", "bun run --filter '*' test"
	const npmWorkspaces = "npm test --workspaces --if-present"
	switch {
	case uses("pnpm", "pnpm-lock.yaml") && root.has("pnpm-lock.yaml"):
		return nodeManager{"pnpm", "pnpm install --frozen-lockfile", pnpmWorkspaces}
	case uses("pnpm", "pnpm-workspace.yaml"):
		return nodeManager{"pnpm", "pnpm install --no-lockfile", pnpmWorkspaces}
	case uses("bun", bunLocks...) && root.has(bunLocks...):
		return nodeManager{"bun", "bun install --frozen-lockfile", bunWorkspaces}
	case uses("bun", "bunfig.toml") && !root.has(npmLocks...):
		return nodeManager{"bun", "bun install --no-save", bunWorkspaces}
	case uses("yarn", "yarn.lock") && strings.Contains(root.readText("yarn.lock"), "\n__metadata:"): // Yarn 2 and later
		return nodeManager{"yarn", "yarn install --immutable", "yarn workspaces foreach --all run test"}
	case uses("yarn", "yarn.lock"): // "yarn workspaces run" fails on a member without the script
		return nodeManager{"yarn", "yarn install --frozen-lockfile", npmWorkspaces}
	case root.has(npmLocks...):
		return nodeManager{"npm", "npm ci", npmWorkspaces}
	}
	return nodeManager{"npm", "npm install --no-package-lock", npmWorkspaces}
}
