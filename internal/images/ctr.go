package images

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/keeper"
)

const (
	criNamespace = "k8s.io"
	// The kubelet's image collector spares an image with this label.
	pinnedLabel = "io.cri-containerd.pinned=pinned"
	// This path works even after the program's file has been replaced.
	runningProgram = "/proc/self/exe"

	listTimeout   = 30 * time.Second
	importTimeout = 5 * time.Minute
)

// Ensure imports, in order, those of a valid Config's images that containerd
// lacks. One that fails does not hold up the rest.
func Ensure(ctx context.Context, config Config, log *slog.Logger) error {
	// ctr would wait for the socket too, but slowly and at the cost of a process.
	conn, err := net.DialTimeout("unix", config.Socket, time.Second)
	if err != nil {
		return fmt.Errorf("%w for containerd: %w", keeper.ErrWaiting, err)
	}
	_ = conn.Close()

	out, err := config.ctr(ctx, listTimeout, nil, "list", "--quiet")
	if err != nil {
		return err
	}
	present := strings.Fields(out)
	var errs []error
	for _, image := range config.Images {
		if slices.Contains(present, image.Name) {
			continue
		}
		if err := config.load(ctx, image); err != nil {
			errs = append(errs, fmt.Errorf("import %s: %w", image.Name, err))
			continue
		}
		log.Info("imported an image", "name", image.Name)
	}
	return errors.Join(errs...)
}

func (c Config) load(ctx context.Context, image Image) error {
	reader, writer := io.Pipe()
	assembled := make(chan error, 1)
	go func() {
		assembled <- Assemble(writer, image.Spec())
		_ = writer.Close()
	}()
	// Without --sync-fs, which only --local heeds, a power cut could leave an
	// empty program in an image that containerd holds to be unpacked.
	_, ctrErr := c.ctr(ctx, importTimeout, reader, "import", "--local", "--sync-fs", "--label", pinnedLabel, "-")
	_ = reader.Close()
	// Either side's failure breaks the other. Report the cause.
	if err := <-assembled; err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return ctrErr
}

// ctr runs a subcommand of "ctr images" and returns its output.
func (c Config) ctr(ctx context.Context, timeout time.Duration, stdin io.Reader, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.Ctr, append([]string{"--address", c.Socket, "--namespace", criNamespace, "images"}, args...)...)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdin, &stdout, &stderr, time.Second
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("ctr images %s: %w: %s", args[0], cmp.Or(ctx.Err(), err), bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), nil
}
