package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
	"golang.org/x/term"
)

// format is the value of -o. Empty is text.
type format string

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("must be json or yaml")
	}
	*f = format(value)
	return nil
}

// render prints value in the format of -o, or else calls printText.
func (a *App) render(value any, printText func()) error {
	a.progress("")
	if a.output == "" {
		printText()
		return nil
	}
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	text := escapeEncoded(string(encoded), a.output) + "\n"
	if a.output == "yaml" {
		if text, err = toYAML(text); err != nil {
			return err
		}
	}
	_, err = fmt.Fprint(a.Out, text)
	return err
}

// toYAML keeps the order of the fields.
func toYAML(jsonText string) (string, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(jsonText), &document); err != nil {
		return "", err
	}
	if err := unquote(&document); err != nil {
		return "", err
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&document), encoder.Close())
	return escapeEncoded(out.String(), "yaml"), err
}

// unquote lets the YAML library choose the quoting, except for text with escapes, which needs double quotes.
func unquote(n *yaml.Node) error {
	if n.Tag == "!!str" && n.Value == escape(n.Value) {
		return n.Encode(n.Value)
	}
	n.Style &^= yaml.FlowStyle
	for _, child := range n.Content {
		if err := unquote(child); err != nil {
			return err
		}
	}
	return nil
}

// escapeEncoded escapes the unprintable characters above ASCII, which the JSON and YAML encoders let through.
func escapeEncoded(text string, as format) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n' || unicode.IsPrint(r):
			out.WriteRune(r)
		case as == "yaml":
			fmt.Fprintf(&out, `\U%08x`, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		}
	}
	return out.String()
}

// escape spells out whatever a terminal would obey instead of show, line breaks included.
func escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// style is an ANSI graphic rendition.
type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func isCapable(stream any) bool { return isTerminal(stream) && os.Getenv("TERM") != "dumb" }

// say prints one escaped line.
func (a *App) say(format string, args ...any) { a.sayIn(plain, format, args...) }

// sayIn is say, with colour on a terminal.
func (a *App) sayIn(s style, format string, args ...any) {
	a.progress("")
	line := escape(fmt.Sprintf(format, args...))
	if s != plain && isCapable(a.Out) && os.Getenv("NO_COLOR") == "" {
		line = "\x1b[" + string(s) + "m" + line + "\x1b[0m"
	}
	fmt.Fprintln(a.Out, line)
}

// note prints one escaped line on standard error, which keeps it out of -o.
func (a *App) note(format string, args ...any) {
	a.progress("")
	fmt.Fprintln(a.Err, escape(fmt.Sprintf(format, args...)))
}

// progress shows a temporary line on a terminal. The next output, or an empty text, erases it.
func (a *App) progress(text string) {
	if isCapable(a.Err) && (text != "" || a.progressShown) {
		fmt.Fprint(a.Err, "\r\x1b[K", escape(text))
		a.progressShown = text != ""
	}
}

// table prints escaped cells in columns. The first row is the heading.
func (a *App) table(rows [][]string) {
	a.progress("")
	writer := tabwriter.NewWriter(a.Out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = escape(cell)
		}
		fmt.Fprintln(writer, strings.Join(cells, "\t"))
	}
	writer.Flush()
}

// confirm returns nil if --yes was given or the user agrees.
func (a *App) confirm(ctx context.Context, question string) error {
	if a.yes {
		return nil
	}
	a.progress("")
	fmt.Fprint(a.Err, escape(question), " [y/N] ")
	if a.answers == nil {
		a.answers = bufio.NewScanner(a.In)
	}
	answered := make(chan bool, 1)
	go func() { answered <- a.answers.Scan() }()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case ok := <-answered:
		if !ok || !isTerminal(a.In) {
			fmt.Fprintln(a.Err)
		}
		if !ok {
			return errors.New("no answer, so nothing was changed: pass --yes to go ahead without being asked")
		}
	}
	if answer := strings.ToLower(strings.TrimSpace(a.answers.Text())); answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was changed")
	}
	return nil
}

// count puts a number before a noun whose plural ends in s.
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
