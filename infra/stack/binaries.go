package stack

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"

	"nlbsync.dev/nlbsync/infra/release/gobuild"
	"nlbsync.dev/nlbsync/shared/topology"
)

// functionBinaries returns a directory of NAME/bootstrap files.
func functionBinaries(props Props, outdir string) (string, error) {
	platform := gobuild.Platform{OS: "linux", Arch: props.Architecture.GOARCH()}
	if dir := props.PrebuiltFunctions; dir != "" {
		for _, function := range topology.Functions {
			if err := checkPrebuilt(gobuild.Function(function.Name, platform, dir)); err != nil {
				return "", fmt.Errorf("prebuiltFunctions must hold NAME/bootstrap for each function, built for %s: %w",
					platform, err)
			}
		}
		return filepath.Abs(dir)
	}
	dir := filepath.Join(outdir, "functions-"+platform.Arch)
	fmt.Fprintf(os.Stderr, "Building the functions for %s. The first time takes a few minutes.\n", platform)
	for _, function := range topology.Functions {
		if err := gobuild.Build(context.Background(), gobuild.Function(function.Name, platform, dir)); err != nil {
			return "", err
		}
	}
	return filepath.Abs(dir)
}

// checkPrebuilt catches at synth what Lambda would report only at the first event.
func checkPrebuilt(binary gobuild.Binary) error {
	file, err := elf.Open(binary.Output)
	if err != nil {
		return fmt.Errorf("%q is not a Linux executable: %w", binary.Output, err)
	}
	defer file.Close()
	if want := map[string]elf.Machine{
		"arm64": elf.EM_AARCH64, "amd64": elf.EM_X86_64,
	}[binary.Platform.Arch]; file.Machine != want {
		return fmt.Errorf("%q is for %s: rebuild it, or set architecture to match", binary.Output, file.Machine)
	}
	return nil
}
