package engine

import (
	"cmp"
	"context"
	"reflect"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Content is a message's payload. Benthos makes either form from the other when it is first asked for.
type Content struct {
	Bytes []byte
	Value any
	// IsShared is set if Value must be copied before it is changed.
	IsShared bool
}

// part and partData are laid out as Benthos's Part and its messageData are.
type (
	part struct {
		data *partData
		ctx  context.Context
	}
	partData struct {
		rawBytes           []byte
		err                error //nolint:unused // copied with the rest
		readOnlyStructured bool
		structured         any
		readOnlyMeta       bool
		metadata           map[string]any
	}
)

func init() {
	theirs := reflect.TypeOf(aPart).Elem()
	data, _ := theirs.FieldByName("data")
	if data.Type == nil || data.Offset != 0 || theirs.Size() != unsafe.Sizeof(part{}) || data.Type.Elem().Size() != unsafe.Sizeof(partData{}) ||
		offsetOf(theirs, "ctx", reflect.TypeFor[context.Context]()) != unsafe.Offsetof(part{}.ctx) {
		errVersion = cmp.Or[error](errVersion, lacking(theirs, "data"))
		return
	}
	for ours := range reflect.TypeFor[partData]().Fields() {
		if offsetOf(data.Type.Elem(), ours.Name, ours.Type) != ours.Offset {
			errVersion = cmp.Or[error](errVersion, lacking(data.Type, ours.Name))
		}
	}
}

func partOf(msg *service.Message) **part {
	return (**part)(unsafe.Add(unsafe.Pointer(msg), partOffset))
}

// ContentOf makes neither form.
func ContentOf(msg *service.Message) Content {
	data := (*partOf(msg)).data
	return Content{data.rawBytes, data.structured, data.readOnlyStructured}
}

// SetContent can give a message both forms at once.
func SetContent(msg *service.Message, content Content) {
	data := (*partOf(msg)).data
	data.rawBytes, data.structured, data.readOnlyStructured = content.Bytes, content.Value, content.IsShared
}

// Slate is a message in one piece of memory, which can be written over.
type Slate struct {
	msg  service.Message
	part part
	data partData
}

// NewMessage takes one allocation where Benthos's functions take five. It keeps metadata, which may be nil.
func NewMessage(ctx context.Context, body []byte, metadata map[string]any) *service.Message {
	s := &Slate{data: partData{rawBytes: body, metadata: metadata}}
	s.part, *partOf(&s.msg) = part{&s.data, ctx}, &s.part
	return &s.msg
}

// Take makes the slate what msg is, and returns it. The two must not both be changed.
func (s *Slate) Take(msg *service.Message) *service.Message {
	from := *partOf(msg)
	s.data, s.part, *partOf(&s.msg) = *from.data, part{&s.data, from.ctx}, &s.part
	return &s.msg
}

// Copy is Take with the meaning of Message.Copy.
func (s *Slate) Copy(msg *service.Message) *service.Message {
	s.Take(msg)
	s.data.readOnlyStructured, s.data.readOnlyMeta = true, true
	return &s.msg
}
