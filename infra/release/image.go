package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"nlbsync.dev/nlbsync/infra/release/gobuild"
)

// imageUser is numeric, or the kubelet could not verify runAsNonRoot.
const imageUser = "65532:65532"

var imagePlatforms = []gobuild.Platform{{OS: "linux", Arch: "amd64"}, {OS: "linux", Arch: "arm64"}}

// image writes the forwarder's image, and pushes it if a repository is given.
func (r release) image(ctx context.Context, repository string, login remote.Option) error {
	var tag name.Tag
	if repository != "" {
		// Strict, or a name without a host would be pushed to a public registry.
		target, err := name.NewRepository(repository, name.StrictValidation)
		if err != nil {
			return fmt.Errorf("push: %q must be HOST/NAME without a tag: %w", repository, err)
		}
		tag = target.Tag(r.version)
	}
	index, archive, err := r.imageArchive(ctx)
	if err != nil {
		return err
	}
	if err := r.save(archive); err != nil || repository == "" {
		return err
	}
	if err := remote.WriteIndex(tag, index, login, remote.WithContext(ctx)); err != nil {
		return fmt.Errorf("pushing %s (to log in, set REGISTRY_USERNAME and REGISTRY_PASSWORD): %w", tag, err)
	}
	digest, err := index.Digest()
	fmt.Fprintf(r.log, "pushed %s@%s\n", tag, digest)
	return err
}

// imageArchive returns the multi-arch index, and a tar of an OCI layout that holds it.
func (r release) imageArchive(ctx context.Context) (v1.ImageIndex, file, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, platform := range imagePlatforms {
		image, err := r.platformImage(ctx, platform)
		if err != nil {
			return nil, file{}, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: platform.OS, Architecture: platform.Arch}},
		})
	}
	dir := filepath.Join(r.work, "layout")
	written, err := layout.Write(dir, empty.Index)
	if err == nil {
		err = written.AppendIndex(index, layout.WithAnnotations(map[string]string{
			"org.opencontainers.image.ref.name": r.version,
		}))
	}
	if err != nil {
		return nil, file{}, err
	}
	files, err := readTree(dir, "")
	if err != nil {
		return nil, file{}, err
	}
	for i := range files {
		files[i].executable = false
	}
	archive, err := pack("nlbsync-forwarder_"+r.version+"_oci.tar", writeTar, files)
	return index, archive, err
}

func (r release) platformImage(ctx context.Context, platform gobuild.Platform) (v1.Image, error) {
	forwarder, err := r.compile(ctx, r.command("forwarder", platform))
	if err != nil {
		return nil, err
	}
	// The binary is static and carries its own root certificates.
	contents, err := pack("", writeTar, []file{{name: "forwarder", content: forwarder, executable: true}})
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(contents.content)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Arch, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: imageUser, Entrypoint: []string{"/forwarder"}, Labels: map[string]string{
			"org.opencontainers.image.title":    "nlbsync-forwarder",
			"org.opencontainers.image.version":  r.version,
			"org.opencontainers.image.licenses": "Apache-2.0",
		}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
