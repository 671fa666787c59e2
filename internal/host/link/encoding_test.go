package link

import (
	"bytes"
	standard "encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/goccy/go-json"
	"pgregory.net/rapid"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// fill draws every exported field, and leaves some zero.
func fill(t *rapid.T, v reflect.Value) {
	if !v.CanSet() || rapid.IntRange(0, 5).Draw(t, "zero") == 5 {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Unix(0, rapid.Int64Min(0).Draw(t, "time")).UTC()
	case *standard.RawMessage:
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
		v.Set(reflect.MakeSlice(v.Type(), 2, 2).Slice(0, rapid.IntRange(0, 2).Draw(t, "length")))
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

// Links and records are encoded by a faster library than the standard one, which defines their format.
func TestEncodingIsTheStandardOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m, read, wantRead tier.Message
		fill(t, reflect.ValueOf(&m).Elem())
		want, wantErr := standard.Marshal(&m)
		got, err := json.Marshal(&m)
		if err != nil || wantErr != nil || !bytes.Equal(got, want) {
			t.Fatalf("encoded as\n%s (%v), not\n%s (%v)", got, err, want, wantErr)
		}
		err, wantErr = json.Unmarshal(want, &read), standard.Unmarshal(want, &wantRead)
		if err != nil || wantErr != nil || !reflect.DeepEqual(read, wantRead) {
			t.Fatalf("%s is decoded as\n%+v (%v), not\n%+v (%v)", want, read, err, wantRead, wantErr)
		}
	})
}
