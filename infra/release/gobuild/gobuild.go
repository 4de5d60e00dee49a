// Package gobuild compiles shipped binaries the same way for the stack and for releases.
package gobuild

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"nlbsync.dev/nlbsync/shared/topology"
)

// Module starts the import path of everything that nlbsync ships.
const Module = "nlbsync.dev/nlbsync"

// Platform is a GOOS and a GOARCH.
type Platform struct{ OS, Arch string }

// Host is the platform of this machine.
var Host = Platform{runtime.GOOS, runtime.GOARCH}

func (p Platform) String() string { return p.OS + "/" + p.Arch }

// Binary is one main package to compile.
type Binary struct {
	Package  string
	Platform Platform
	Output   string
	// Stamp, if set, is an assignment for the linker's -X flag.
	Stamp string
}

// Function is a Lambda function's binary, at dir/NAME/bootstrap.
func Function(name topology.Name, platform Platform, dir string) Binary {
	return Binary{
		Package: Module + "/functions/" + string(name), Platform: platform, Output: filepath.Join(dir, string(name),
			"bootstrap"),
	}
}

// Build writes a static binary that depends on nothing but the source, so that
// unchanged code keeps its asset hash and its checksum.
func Build(ctx context.Context, binary Binary) error {
	ldflags := "-s -w"
	if binary.Stamp != "" {
		ldflags += " -X " + binary.Stamp
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-tags=lambda.norpc",
		"-ldflags="+ldflags, "-o", binary.Output, binary.Package)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+binary.Platform.OS, "GOARCH="+binary.Platform.Arch)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s for %s: %w\n%s", binary.Package, binary.Platform, err,
			strings.TrimSpace(string(output)))
	}
	return nil
}
