package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"nlbsync.dev/nlbsync/infra/release/gobuild"
	"nlbsync.dev/nlbsync/shared/topology"
)

const runtimeEmulator = "github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie"

var lambdaPlatform = gobuild.Platform{OS: "linux", Arch: "arm64"}

// dist writes every artifact of a release, and their checksums last.
func (r release) dist(ctx context.Context, platforms []gobuild.Platform) error {
	steps := []func() (file, error){r.chart}
	for _, platform := range platforms {
		steps = append(steps, func() (file, error) { return r.platformArchive(ctx, platform) })
	}
	for _, function := range topology.Functions {
		steps = append(steps, func() (file, error) { return r.functionZip(ctx, function.Name) })
	}
	steps = append(steps, func() (file, error) {
		_, archive, err := r.imageArchive(ctx)
		return archive, err
	})
	checksums := file{name: "nlbsync_" + r.version + "_checksums.txt"}
	for _, step := range steps {
		artifact, err := step()
		if err == nil {
			err = r.save(artifact)
		}
		if err != nil {
			return err
		}
		checksums.content = fmt.Appendf(checksums.content, "%x  %s\n", sha256.Sum256(artifact.content), artifact.name)
	}
	return r.save(checksums)
}

func (r release) save(f file) error {
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	target := filepath.Join(r.out, f.name)
	fmt.Fprintln(r.log, "writing", target)
	return os.WriteFile(target, f.content, f.mode())
}

func (r release) binDir(platform gobuild.Platform) string {
	return filepath.Join(r.work, platform.OS+"_"+platform.Arch)
}

func (r release) command(name string, platform gobuild.Platform) gobuild.Binary {
	return gobuild.Binary{
		Package: gobuild.Module + "/cmd/" + name, Platform: platform,
		Output: filepath.Join(r.binDir(platform), name), Stamp: "main.version=" + r.version,
	}
}

func (r release) function(name topology.Name, platform gobuild.Platform) gobuild.Binary {
	return gobuild.Function(name, platform, filepath.Join(r.binDir(platform), "functions"))
}

// platformArchive lays bin/ out as `make build` does, which is where the sandbox looks.
func (r release) platformArchive(ctx context.Context, platform gobuild.Platform) (file, error) {
	top := fmt.Sprintf("nlbsync_%s_%s_%s", r.version, platform.OS, platform.Arch)
	files, err := readTree(filepath.Join(r.root, "examples"), top+"/examples")
	if err != nil {
		return file{}, err
	}
	license, err := os.ReadFile(filepath.Join(r.root, "LICENSE"))
	if err != nil {
		return file{}, err
	}
	files = append(files, file{name: top + "/LICENSE", content: license})
	binaries := []gobuild.Binary{
		r.command("nlbsync", platform), r.command("forwarder", platform), r.command("nlbsync-sandbox", platform),
		{Package: runtimeEmulator, Platform: platform, Output: filepath.Join(r.binDir(platform), path.Base(runtimeEmulator))},
	}
	for _, function := range topology.Functions {
		binaries = append(binaries, r.function(function.Name, platform))
	}
	for _, binary := range binaries {
		content, err := r.compile(ctx, binary)
		if err != nil {
			return file{}, err
		}
		name, err := filepath.Rel(r.binDir(platform), binary.Output)
		if err != nil {
			return file{}, err
		}
		files = append(files, file{path.Join(top, "bin", filepath.ToSlash(name)), content, true})
	}
	return pack(top+".tar.gz", writeTarGz, files)
}

func (r release) functionZip(ctx context.Context, name topology.Name) (file, error) {
	content, err := r.compile(ctx, r.function(name, lambdaPlatform))
	if err != nil {
		return file{}, err
	}
	return pack(fmt.Sprintf("nlbsync-%s_%s_lambda_arm64.zip", name, r.version), writeZip, []file{
		{"bootstrap", content, true},
	})
}
