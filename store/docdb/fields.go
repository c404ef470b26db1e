package docdb

import (
	"bytes"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

var errDamaged = errors.New("damaged BSON")

// Value is a field of a BSON document. Asked for another type than it has, it gives zero.
type Value struct{ raw bsoncore.Value }

// EachField visits the fields of a BSON document or array, and fails if that is
// cut short. It serves the few records that are read by the ten thousand, for
// which bson.Unmarshal's reflection would be most of a request's time.
func EachField(doc []byte, visit func(name []byte, value Value)) error {
	const frame = 5 // a length before the fields and a zero after
	if len(doc) < frame {
		return errDamaged
	}
	for rest := doc[frame-1 : len(doc)-1]; len(rest) > 0; {
		// Names are too short to repay a call to bytes.IndexByte.
		end := 1
		for end < len(rest) && rest[end] != 0 {
			end++
		}
		if end == len(rest) {
			return errDamaged
		}
		value, after, whole := bsoncore.ReadValue(rest[end+1:], bsoncore.Type(rest[0]))
		if !whole {
			return errDamaged
		}
		visit(rest[1:end], Value{value})
		rest = after
	}
	return nil
}

// Each visits the fields of a document or the items of an array. The database
// has checked the document around it.
func (v Value) Each(visit func(name []byte, value Value)) { _ = EachField(v.Document(), visit) }

// Document returns a document or an array as it is stored, without copying it.
func (v Value) Document() []byte {
	if v.raw.Type != bsoncore.TypeEmbeddedDocument && v.raw.Type != bsoncore.TypeArray {
		return nil
	}
	return v.raw.Data
}

// Field returns a field of a document.
func (v Value) Field(name string) Value { return Value{bsoncore.Document(v.Document()).Lookup(name)} }

// Len counts the items of an array.
func (v Value) Len() (items int) {
	v.Each(func([]byte, Value) { items++ })
	return items
}

// IsNull reports whether the value is that of a nil pointer.
func (v Value) IsNull() bool { return v.raw.Type == bsoncore.TypeNull }

// Text returns a string.
func (v Value) Text() string {
	return string(v.text())
}

func (v Value) text() []byte {
	const length = 4 // comes before the text, and a zero after
	if v.raw.Type != bsoncore.TypeString || len(v.raw.Data) <= length {
		return nil
	}
	return v.raw.Data[length : len(v.raw.Data)-1]
}

// TextLike is Text, and makes no copy of a string that equals likely.
func (v Value) TextLike(likely string) string {
	if string(v.text()) == likely {
		return likely
	}
	return v.Text()
}

// Texts returns an array of strings.
func (v Value) Texts() (texts []string) {
	v.Each(func(_ []byte, item Value) { texts = append(texts, item.Text()) })
	return texts
}

// Int returns a number of any width.
func (v Value) Int() int64 {
	n, _ := v.raw.AsInt64OK()
	return n
}

// Bool returns a boolean.
func (v Value) Bool() bool {
	is, _ := v.raw.BooleanOK()
	return is
}

// Time returns a time, in UTC.
func (v Value) Time() time.Time {
	at, _ := v.raw.TimeOK()
	return at.UTC()
}

// Bytes returns a copy of binary data.
func (v Value) Bytes() []byte {
	_, data, _ := v.raw.BinaryOK()
	return bytes.Clone(data)
}
