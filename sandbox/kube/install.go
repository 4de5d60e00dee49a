package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// install works in a scratch directory, so that an interruption leaves no half-written program.
func install(ctx context.Context, dir string, tools []tool, progress io.Writer) error {
	scratch, err := os.MkdirTemp(dir, "install-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if micromamba, err := exec.LookPath("micromamba"); err == nil {
		fmt.Fprintf(progress, "Installing %s from conda-forge into %s (once)\n", toolNames(tools), dir)
		if err = fromConda(ctx, micromamba, scratch, dir, tools); err == nil || ctx.Err() != nil {
			return err
		}
		fmt.Fprintf(progress, "That failed: %v\n", err)
	}
	fmt.Fprintf(progress, "Building %s from Go modules into %s (once; it can take 20 minutes on two cores)\n",
		toolNames(tools), dir)
	if err := writeModule(ctx, scratch); err != nil {
		return err
	}
	for i, t := range tools {
		fmt.Fprintf(progress, "  %d/%d %s\n", i+1, len(tools), t.name)
		if err := fromSource(ctx, scratch, dir, t); err != nil {
			return err
		}
	}
	return nil
}

func fromConda(ctx context.Context, micromamba, scratch, dir string, tools []tool) error {
	prefix := filepath.Join(scratch, "conda")
	args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	for _, t := range tools {
		args = append(args, t.condaPackage)
	}
	if _, err := run(ctx, scratch, micromamba, slices.Compact(args)...); err != nil {
		return err
	}
	for _, t := range tools {
		if err := os.Rename(filepath.Join(prefix, "bin", t.name), filepath.Join(dir, "bin", t.name)); err != nil {
			return err
		}
	}
	return nil
}

var stagingPattern = regexp.MustCompile(`(?m)^\s*(k8s\.io/\S+) => \./staging/`)

// writeModule makes a module that can build Kubernetes, whose own go.mod points
// its staging modules at directories that the published module lacks.
func writeModule(ctx context.Context, scratch string) error {
	goMod := filepath.Join(scratch, "go.mod")
	text := "module tools\n\ngo 1.24.0\n"
	if err := os.WriteFile(goMod, []byte(text), 0o644); err != nil {
		return err
	}
	listing, err := run(ctx, scratch, "go", "list", "-m", "-json", "k8s.io/kubernetes@v"+Version)
	if err != nil {
		return err
	}
	var module struct{ GoMod string }
	if err := json.Unmarshal(listing, &module); err != nil {
		return err
	}
	upstream, err := os.ReadFile(module.GoMod)
	if err != nil {
		return err
	}
	text += "\nrequire k8s.io/kubernetes v" + Version + "\n"
	for _, match := range stagingPattern.FindAllSubmatch(upstream, -1) {
		text += fmt.Sprintf("replace %s => %[1]s v0%s\n", match[1], strings.TrimPrefix(Version, "1"))
	}
	return os.WriteFile(goMod, []byte(text), 0o644)
}

func fromSource(ctx context.Context, scratch, dir string, t tool) error {
	const stamp = " -X k8s.io/component-base/version."
	flags := "-ldflags=-s -w" + stamp + "gitVersion=v" + Version + stamp + "gitMajor=1" + stamp + "gitMinor=" +
		strings.Split(Version, ".")[1]
	built := filepath.Join(scratch, t.name)
	args := []string{"build", "-mod=mod", flags, "-o", built, t.goPackage}
	if strings.Contains(t.goPackage, "@") {
		args = []string{"install", "-ldflags=-s -w", t.goPackage}
	}
	if _, err := run(ctx, scratch, "go", args...); err != nil {
		return err
	}
	return os.Rename(built, filepath.Join(dir, "bin", t.name))
}

// run keeps the user's environment, which holds their proxies and caches.
func run(ctx context.Context, dir, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	var problems bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &problems
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false", "GOWORK=off", "GOOS=", "GOARCH=",
		"GOBIN="+dir)
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", path.Base(program), args[0], err,
			problems.Bytes()[max(0, problems.Len()-2000):])
	}
	return output, nil
}
