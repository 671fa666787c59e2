package link

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"sync"

	"github.com/tasktier/tasktier/internal/core/wire"
	"github.com/tasktier/tasktier/tier"
)

// encoding is how a link's messages are written. The dialler offers packed, and the answer says
// which it is. The first release neither offers nor says, and has lines.
type encoding interface {
	name() string
	// split gives whole messages only: one that the connection's end cuts short is dropped.
	split() bufio.SplitFunc
	decode([]byte, *tier.Message) error
	write(io.Writer, *tier.Message) error
}

const packedName = "msgpack-1"

func encodingOf(greeting http.Header) encoding {
	if greeting.Get(encodingHeader) == packedName {
		return packed{}
	}
	return lines{}
}

// packed is each message's length in four bytes, and then its MessagePack.
type packed struct{}

const lengthBytes = 4

// buffers is shared, so that a thousand idle links keep none.
var buffers = sync.Pool{New: func() any { return new(make([]byte, lengthBytes, 1<<10)) }}

func (packed) name() string { return packedName }

func (packed) split() bufio.SplitFunc {
	return func(data []byte, _ bool) (int, []byte, error) {
		if len(data) < lengthBytes {
			return 0, nil, nil
		}
		end := lengthBytes + int(binary.BigEndian.Uint32(data))
		if end > maxMessage {
			return 0, nil, bufio.ErrTooLong
		}
		if end > len(data) {
			return 0, nil, nil
		}
		return end, data[lengthBytes:end], nil
	}
}

func (packed) decode(frame []byte, m *tier.Message) error {
	_, err := (*wire.Message)(m).UnmarshalMsg(frame)
	return err
}

func (packed) write(to io.Writer, m *tier.Message) error {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	frame, err := (*wire.Message)(m).MarshalMsg((*buffer)[:lengthBytes])
	if err == nil {
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthBytes))
		*buffer = frame
		_, err = to.Write(frame)
	}
	return err
}

// lines is a line of JSON for each message.
type lines struct{}

func (lines) name() string { return "json" }

// split does not search a long line from its start after each read, as bufio.ScanLines would.
func (lines) split() bufio.SplitFunc {
	searched := 0
	return func(data []byte, _ bool) (int, []byte, error) {
		if bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, false)
	}
}

func (lines) decode(line []byte, m *tier.Message) error { return json.Unmarshal(line, m) }

func (lines) write(to io.Writer, m *tier.Message) error {
	encoder := json.NewEncoder(to)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(m)
}
