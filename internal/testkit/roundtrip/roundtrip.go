// Package roundtrip holds a type's MessagePack to its JSON, which has every field that is stored or sent.
package roundtrip

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
	"pgregory.net/rapid"

	"github.com/tasktier/tasktier/task"
)

// Check draws values of T, and fails the test if one loses or changes a field through MessagePack.
// Adjust, if set, makes a value one that the type could have.
func Check[T any, P interface {
	*T
	msgp.MarshalSizer
	msgp.Unmarshaler
}](t *testing.T, adjust func(P)) {
	rapid.Check(t, func(t *rapid.T) {
		value, read := P(new(T)), P(new(T))
		if fill(t, reflect.ValueOf(value).Elem()); adjust != nil {
			adjust(value)
		}
		packed, err := value.MarshalMsg(nil)
		if err != nil || packed[0] < utf8.RuneSelf {
			t.Fatalf("encoded as %q: %v", packed, err)
		}
		if rest, err := read.UnmarshalMsg(packed); err != nil || len(rest) > 0 {
			t.Fatalf("%q is left of %q: %v", rest, packed, err)
		}
		want, wantErr := json.Marshal(value)
		if got, err := json.Marshal(read); err != nil || wantErr != nil || !bytes.Equal(got, want) {
			t.Fatalf("read back as\n%s (%v), not\n%s (%v)", got, err, want, wantErr)
		}
	})
}

// fill draws every exported field, and leaves some zero.
func fill(t *rapid.T, v reflect.Value) {
	if !v.CanSet() || rapid.IntRange(0, 5).Draw(t, "zero") == 5 {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Unix(0, rapid.Int64Min(0).Draw(t, "time")).UTC()
	case *json.RawMessage:
		*p = []byte(`{"a":["<b>",1e3,null]}`)
	case *map[string]int64:
		*p = map[string]int64{"gpu": 2, "seat": 1}
	case *task.Duration:
		*p = task.Duration(rapid.Int64Min(0).Draw(t, "duration"))
	default:
		fillByKind(t, v)
	}
}

func fillByKind(t *rapid.T, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString(rapid.String().Draw(t, "text"))
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(rapid.Int64Range(0, 1<<30).Draw(t, "number"))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, "number"))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(t, v.Field(i))
		}
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2).Slice(0, rapid.IntRange(1, 2).Draw(t, "length")))
		for i := range v.Len() {
			fill(t, v.Index(i))
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range 2 {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key)
			fill(t, value)
			v.SetMapIndex(key, value)
		}
	default:
		t.Fatalf("cannot draw a %s", v.Type())
	}
}
