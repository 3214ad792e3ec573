package codec

var rootType, requestType, replyType Type

// The layout hashes of the built-in classes are part of the stamp format.
const (
	requestHash = 0x1b9a8085
	replyHash   = 0x10128e35
)

func init() {
	rootType = Type{builtin: true, access: accessFor[Object](func() Object { return new(Raw) })}
	rootType.defaultErr = rootType.checkDefault
	Define[AnyRequest](&requestType, Class[Request]{
		Name: "ops.Request", Hashes: []uint32{requestHash}, builtin: true,
		Fields: []Field{{Name: "requestId"}},
		New:    func() *Request { return new(Request) },
		Append: func(x *Request, _ *Writer, b []byte, _ uint8) []byte { return AppendString(b, x.RequestID) },
		Read:   func(x *Request, r *Reader, b []byte, _ uint8) []byte { return r.String(b, &x.RequestID) },
	})
	Define[AnyReply](&replyType, Class[Reply]{
		Name: "ops.Reply", Hashes: []uint32{replyHash}, builtin: true,
		Fields: []Field{{Name: "requestId"}, {Name: "requestAccepted"}, {Name: "message"}},
		New:    func() *Reply { return new(Reply) },
		Append: (*Reply).appendOPS,
		Read:   (*Reply).readOPS,
	})
}

// Request is ops.Request, the base class of requests.
type Request struct {
	Base
	RequestID string
}

// AnyRequest is any class that extends ops.Request.
type AnyRequest interface {
	Object
	AsRequest() *Request
}

// AsRequest returns the Request part of an object.
func (x *Request) AsRequest() *Request { return x }

// OPSType describes ops.Request.
func (*Request) OPSType() *Type { return &requestType }

// Validate reports whether x is nil; a Request has no limits.
func (x *Request) Validate() error { return Validate(x) }

// Reply is ops.Reply, the base class of replies.
type Reply struct {
	Base
	RequestID       string
	RequestAccepted bool
	Message         string
}

// AnyReply is any class that extends ops.Reply.
type AnyReply interface {
	Object
	AsReply() *Reply
}

// AsReply returns the Reply part of an object.
func (x *Reply) AsReply() *Reply { return x }

// OPSType describes ops.Reply.
func (*Reply) OPSType() *Type { return &replyType }

// Validate reports whether x is nil; a Reply has no limits.
func (x *Reply) Validate() error { return Validate(x) }

func (x *Reply) appendOPS(_ *Writer, b []byte, _ uint8) []byte {
	b = AppendString(b, x.RequestID)
	b = append(b, BoolByte(x.RequestAccepted))
	return AppendString(b, x.Message)
}

func (x *Reply) readOPS(r *Reader, b []byte, _ uint8) []byte {
	if b = r.String(b, &x.RequestID); len(b) < 1 {
		return r.Truncated()
	}
	x.RequestAccepted = Bool(b[0])
	return r.String(b[1:], &x.Message)
}
