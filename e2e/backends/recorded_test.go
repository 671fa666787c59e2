package backends

import (
	_ "embed"
	"fmt"
	"strings"
	"text/template"
	"time"
)

//go:embed testdata/mesos.tmpl
var recordedText string

var recordings = template.Must(template.New("").Parse(recordedText))

// holes has what varies in the recorded messages of a Mesos master.
type holes struct {
	Framework, Offer, Task, State, Message, Reason, UUID string
	Port                                                 int
	CPUs, Mem                                            float64
}

func (holes) Now() string { return fmt.Sprintf("%.6f", float64(time.Now().UnixMicro())/1e6) }

func recorded(name string, h holes) string {
	var text strings.Builder
	if err := recordings.ExecuteTemplate(&text, name, h); err != nil {
		panic(err)
	}
	return text.String()
}
