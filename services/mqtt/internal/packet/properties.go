package packet

import (
	"encoding/binary"
	"slices"
)

// A PropertyID names a property of version 5.
type PropertyID byte

// The properties.
const (
	PayloadFormat     PropertyID = 0x01
	MessageExpiry     PropertyID = 0x02
	ContentType       PropertyID = 0x03
	ResponseTopic     PropertyID = 0x08
	CorrelationData   PropertyID = 0x09
	SubscriptionID    PropertyID = 0x0B
	SessionExpiry     PropertyID = 0x11
	AssignedClientID  PropertyID = 0x12
	ServerKeepAlive   PropertyID = 0x13
	AuthMethod        PropertyID = 0x15
	authData          PropertyID = 0x16
	wantsProblems     PropertyID = 0x17
	WillDelay         PropertyID = 0x18
	wantsResponseInfo PropertyID = 0x19
	responseInfo      PropertyID = 0x1A
	serverReference   PropertyID = 0x1C
	ReasonString      PropertyID = 0x1F
	ReceiveMaximum    PropertyID = 0x21
	AliasMaximum      PropertyID = 0x22
	TopicAlias        PropertyID = 0x23
	maximumQoS        PropertyID = 0x24
	retainAvailable   PropertyID = 0x25
	UserProperty      PropertyID = 0x26
	MaximumPacketSize PropertyID = 0x27
	wildcardAvailable PropertyID = 0x28
	subIDsAvailable   PropertyID = 0x29
	sharedAvailable   PropertyID = 0x2A
)

// maxProperties bounds a packet's properties, which take more memory than their bytes.
const maxProperties = 1024

// A Property has a Number or a Text. A user property also has a Name.
type Property struct {
	ID         PropertyID
	Number     uint32
	Name, Text string
}

// Properties are those of one packet, in order.
type Properties []Property

// Get returns the first property with an ID.
func (ps Properties) Get(id PropertyID) (Property, bool) {
	for _, p := range ps {
		if p.ID == id {
			return p, true
		}
	}
	return Property{}, false
}

// Number returns the value of a numeric property, or the fallback if it is absent.
func (ps Properties) Number(id PropertyID, fallback uint32) uint32 {
	if p, ok := ps.Get(id); ok {
		return p.Number
	}
	return fallback
}

// WantsProblems reports whether the properties of a Connect allow reason strings in acknowledgements.
func (ps Properties) WantsProblems() bool { return ps.Number(wantsProblems, 1) == 1 }

// EndToEnd returns the properties that travel unchanged from a publisher to its subscribers.
func (ps Properties) EndToEnd() Properties {
	return slices.DeleteFunc(slices.Clone(ps), func(p Property) bool {
		return p.ID == MessageExpiry || p.ID == TopicAlias || p.ID == WillDelay || p.ID == SubscriptionID
	})
}

type form byte

const (
	formFlag form = iota + 1
	formShort
	formLong
	formVarint
	formText
	formBinary
	formPair
)

const (
	inMessage = 1<<Publish | 1<<willProperties
	inLogin   = 1<<Connect | 1<<Connack
	inAnswers = 1<<Connack | 1<<Puback | 1<<Pubrec | 1<<Pubrel | 1<<Pubcomp | 1<<Suback | 1<<Unsuback | 1<<Disconnect | 1<<Auth
)

// propertyRules gives each property's form, and the packet types that may have it.
var propertyRules = [256]struct {
	form    form
	in      uint16
	nonZero bool
}{
	PayloadFormat:     {form: formFlag, in: inMessage},
	MessageExpiry:     {form: formLong, in: inMessage},
	ContentType:       {form: formText, in: inMessage},
	ResponseTopic:     {form: formText, in: inMessage},
	CorrelationData:   {form: formBinary, in: inMessage},
	SubscriptionID:    {form: formVarint, in: 1<<Publish | 1<<Subscribe, nonZero: true},
	SessionExpiry:     {form: formLong, in: inLogin | 1<<Disconnect},
	AssignedClientID:  {form: formText, in: 1 << Connack},
	ServerKeepAlive:   {form: formShort, in: 1 << Connack},
	AuthMethod:        {form: formText, in: inLogin | 1<<Auth},
	authData:          {form: formBinary, in: inLogin | 1<<Auth},
	wantsProblems:     {form: formFlag, in: 1 << Connect},
	WillDelay:         {form: formLong, in: 1 << willProperties},
	wantsResponseInfo: {form: formFlag, in: 1 << Connect},
	responseInfo:      {form: formText, in: 1 << Connack},
	serverReference:   {form: formText, in: 1<<Connack | 1<<Disconnect},
	ReasonString:      {form: formText, in: inAnswers},
	ReceiveMaximum:    {form: formShort, in: inLogin, nonZero: true},
	AliasMaximum:      {form: formShort, in: inLogin},
	TopicAlias:        {form: formShort, in: 1 << Publish},
	maximumQoS:        {form: formFlag, in: 1 << Connack},
	retainAvailable:   {form: formFlag, in: 1 << Connack},
	UserProperty:      {form: formPair, in: 0xFFFF},
	MaximumPacketSize: {form: formLong, in: inLogin, nonZero: true},
	wildcardAvailable: {form: formFlag, in: 1 << Connack},
	subIDsAvailable:   {form: formFlag, in: 1 << Connack},
	sharedAvailable:   {form: formFlag, in: 1 << Connack},
}

func (r *reader) properties(in Type) (ps Properties) {
	if r.version != V5 {
		return nil
	}
	list := reader{rest: r.take(int(r.varint()))}
	var seen uint64
	for len(list.rest) > 0 {
		p := list.property()
		rule := propertyRules[p.ID]
		repeats := p.ID == UserProperty || p.ID == SubscriptionID && in == Publish
		list.need(rule.in&(1<<in) != 0, Malformed, "a property that this packet cannot have")
		list.need(repeats || seen&(1<<p.ID) == 0, ProtocolError, "a property is repeated")
		list.need((!rule.nonZero || p.Number != 0) && (rule.form != formFlag || p.Number <= 1), ProtocolError, "a property is out of range")
		list.need(len(ps) < maxProperties, QuotaExceeded, "more than 1024 properties")
		seen |= 1 << p.ID
		ps = append(ps, p)
	}
	if list.err != nil {
		r.need(false, list.err.Reason, list.err.Detail)
	}
	return ps
}

func (r *reader) property() Property {
	p := Property{ID: PropertyID(r.number(1))}
	switch propertyRules[p.ID].form {
	case formFlag:
		p.Number = r.number(1)
	case formShort:
		p.Number = r.number(2)
	case formLong:
		p.Number = r.number(4)
	case formVarint:
		p.Number = r.varint()
	case formText:
		p.Text = r.text()
	case formBinary:
		p.Text = string(r.binary())
	case formPair:
		p.Name, p.Text = r.text(), r.text()
	}
	return p
}

func (ps Properties) append(b []byte, v Version) []byte {
	if v != V5 {
		return b
	}
	b = append(b, 0)
	start := len(b)
	for _, p := range ps {
		b = append(b, byte(p.ID))
		switch propertyRules[p.ID].form {
		case formFlag:
			b = append(b, byte(p.Number))
		case formShort:
			b = binary.BigEndian.AppendUint16(b, uint16(p.Number))
		case formLong:
			b = binary.BigEndian.AppendUint32(b, p.Number)
		case formVarint:
			b = binary.AppendUvarint(b, uint64(p.Number))
		case formText, formBinary:
			b = appendText(b, p.Text)
		case formPair:
			b = appendText(appendText(b, p.Name), p.Text)
		}
	}
	return putLength(b, start, len(b)-start)
}
