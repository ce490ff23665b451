package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// mark begins a line and says what kind it is.
type mark struct{ symbol, colour string }

var (
	markDoing   = mark{"►", "36"}
	markWaiting = mark{"◎", "2"}
	markDone    = mark{"✔", "32"}
	markWarning = mark{"!", "33"}
	markFailed  = mark{"✗", "31"}
)

// console writes for people. On a terminal it adds colour, and keeps one live line below the others.
// Goroutines may share it.
type console struct {
	w io.Writer
	// width is nil unless w is a terminal that can redraw a line.
	width  func() int
	colour bool

	mu   sync.Mutex
	live string
}

func newConsole(w io.Writer) *console {
	c := &console{w: w}
	if fd, ok := terminal(w); ok && os.Getenv("TERM") != "dumb" {
		c.colour = os.Getenv("NO_COLOR") == ""
		c.width = func() int {
			if width, _, err := term.GetSize(fd); err == nil && width > 0 {
				return width
			}
			return 80
		}
	}
	return c
}

// terminal returns the descriptor of a stream that is a terminal.
func terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func (c *console) say(format string, args ...any) {
	c.print(printable(fmt.Sprintf(format, args...)) + "\n")
}

// line writes one marked line, whatever the arguments hold.
func (c *console) line(m mark, format string, args ...any) {
	symbol := m.symbol
	if c.colour {
		symbol = "\x1b[" + m.colour + "m" + symbol + "\x1b[0m"
	}
	c.print(symbol + " " + oneLine(fmt.Sprintf(format, args...)) + "\n")
}

// Write lets a logger or a renderer write whole lines.
func (c *console) Write(p []byte) (int, error) {
	c.print(printable(string(p)))
	return len(p), nil
}

const eraseLine = "\r\x1b[K"

func (c *console) print(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.live != "" {
		text = eraseLine + text + c.live
	}
	_, _ = io.WriteString(c.w, text) // There is nowhere left to report a failure.
}

// setLive replaces the live line. An empty text removes it.
func (c *console) setLive(text string) {
	if c.width == nil {
		return
	}
	// A line that wraps could not be erased.
	runes := []rune(oneLine(text))
	text = string(runes[:min(len(runes), c.width()-1)])
	c.mu.Lock()
	defer c.mu.Unlock()
	if text != c.live {
		c.live = text
		_, _ = io.WriteString(c.w, eraseLine+text)
	}
}

// confirm returns nil only if yes is set or a person at a terminal agrees.
func (a *app) confirm(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	if _, ok := terminal(a.stdin); !ok {
		return errors.New("there is no terminal to ask on, so nothing was changed; to go ahead, add --yes")
	}
	a.print(oneLine(question) + " [y/N] ")
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // No answer is a no.
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-ctx.Done():
		a.print("\n")
		return ctx.Err()
	case answer := <-answered:
		if answer != "y" && answer != "yes" {
			return errors.New("cancelled; nothing was changed")
		}
		return nil
	}
}
