package strictyaml

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/suggest"
)

// Decode fills the values that into points to from node, and records each
// mistake in d.Problems, calling node path. Given several structs, it shares
// one mapping's keys out among them.
//
// Fields are named by their yaml tags, and ",inline" is honoured. A null leaves
// a field as it is. Numbers and booleans may be quoted, and one value stands for
// a list of one. A yaml.Node field is kept undecoded. An interface gets maps,
// slices, strings, and those numbers and booleans that print as they were typed.
func (d *Document) Decode(node *yaml.Node, path string, into ...any) {
	targets := make([]reflect.Value, len(into))
	for i, pointer := range into {
		targets[i] = reflect.ValueOf(pointer).Elem()
	}
	if len(targets) == 1 {
		d.decode(node, path, targets[0])
		return
	}
	d.decodeStructs(node, path, targets...)
}

func (d *Document) decode(node *yaml.Node, path string, to reflect.Value) {
	node = resolve(node)
	if kept, ok := reflect.TypeAssert[*yaml.Node](to.Addr()); ok {
		*kept = *node
		return
	}
	if IsNull(node) {
		return
	}
	switch custom := to.Addr().Interface().(type) {
	case yaml.Unmarshaler:
		if err := custom.UnmarshalYAML(node); err != nil {
			d.Problems.Addf(node.Line, "%s: %v", path, err)
		}
		return
	case encoding.TextUnmarshaler:
		d.decodeScalar(node, path, to)
		return
	}
	switch to.Kind() {
	case reflect.Pointer:
		if to.IsNil() {
			to.Set(reflect.New(to.Type().Elem()))
		}
		d.decode(node, path, to.Elem())
	case reflect.Struct:
		d.decodeStructs(node, path, to)
	case reflect.Map:
		d.decodeMap(node, path, to)
	case reflect.Slice:
		d.decodeList(node, path, to)
	case reflect.Interface:
		to.Set(reflect.ValueOf(d.untyped(node, path)))
	default:
		d.decodeScalar(node, path, to)
	}
}

// fields lists a struct's keys, and the field of each at the same index.
func fields(of reflect.Value) (keys []string, values []reflect.Value) {
	for i := range of.NumField() {
		field := of.Type().Field(i)
		key, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
		case strings.Contains(options, "inline"):
			innerKeys, innerValues := fields(of.Field(i))
			keys, values = append(keys, innerKeys...), append(values, innerValues...)
		case field.IsExported() && key != "-":
			if key == "" {
				key = strings.ToLower(field.Name)
			}
			keys, values = append(keys, key), append(values, of.Field(i))
		}
	}
	return keys, values
}

func (d *Document) decodeStructs(node *yaml.Node, path string, structs ...reflect.Value) {
	var keys []string
	var values []reflect.Value
	for _, one := range structs {
		moreKeys, moreValues := fields(one)
		keys, values = append(keys, moreKeys...), append(values, moreValues...)
	}
	d.keysAt[path] = keys
	for _, pair := range d.Pairs(node, path) {
		if i := slices.Index(keys, pair.Key.Value); i >= 0 {
			d.decode(pair.Value, join(path, keys[i]), values[i])
			continue
		}
		d.Problems.Addf(pair.Key.Line, "Unknown key %.80q in %s.%s", pair.Key.Value, subject(path), d.keyAdvice(pair.Key.Value, path))
	}
}

func (d *Document) keyAdvice(key, path string) string {
	parent, _, nested := strings.CutLast(path, ".")
	if !nested {
		parent = ""
	}
	if path != "" && slices.Contains(d.keysAt[parent], key) {
		return " It belongs one level up: indent it less."
	}
	if hint := suggest.Hint(key, d.keysAt[path]); hint != "" {
		return hint
	}
	if len(d.keysAt[path]) == 0 {
		return " Remove it."
	}
	return " The valid keys are " + strings.Join(d.keysAt[path], ", ") + "."
}

func (d *Document) decodeMap(node *yaml.Node, path string, to reflect.Value) {
	to.Set(reflect.MakeMap(to.Type()))
	for _, pair := range d.Pairs(node, path) {
		key, value := reflect.New(to.Type().Key()).Elem(), reflect.New(to.Type().Elem()).Elem()
		// An entry with nothing under it still exists, so its pointer is not nil.
		if value.Kind() == reflect.Pointer {
			value.Set(reflect.New(value.Type().Elem()))
		}
		if expected := setScalar(key, pair.Key.Value); expected != "" {
			d.mismatch(pair.Key, "a key of "+path, expected)
		}
		d.decode(pair.Value, join(path, pair.Key.Value), value)
		to.SetMapIndex(key, value)
	}
}

func (d *Document) decodeList(node *yaml.Node, path string, to reflect.Value) {
	if node.Kind == yaml.MappingNode {
		d.mismatch(node, path, `a list, with "- " before each item`)
		return
	}
	nodes := items(node)
	to.Set(reflect.MakeSlice(to.Type(), len(nodes), len(nodes)))
	for i, item := range nodes {
		if IsNull(item) {
			d.Problems.Addf(item.Line, "%s has an empty item. Fill it in or remove it.", subject(path))
		}
		d.decode(item, path+"["+strconv.Itoa(i)+"]", to.Index(i))
	}
}

func (d *Document) untyped(node *yaml.Node, path string) any {
	switch node.Kind {
	case yaml.MappingNode:
		var mapping map[string]any
		d.Decode(node, path, &mapping)
		return mapping
	case yaml.SequenceNode:
		var list []any
		d.Decode(node, path, &list)
		return list
	}
	var value any
	// As a number, the -0 of "kill -0" would lose its sign on the way to Salt or Ansible.
	if node.Value != "-0" && node.Decode(&value) == nil && fmt.Sprint(value) == node.Value {
		return value
	}
	return node.Value
}

func (d *Document) decodeScalar(node *yaml.Node, path string, to reflect.Value) {
	if node.Kind != yaml.ScalarNode {
		d.mismatch(node, path, "a single value (quote it if it starts with [ or {, or contains \": \")")
		return
	}
	text := node.Value
	if d.Expand != nil {
		var err error
		if text, err = d.Expand(path, text); err != nil {
			d.Problems.Addf(node.Line, "%s: %v", path, err)
			return
		}
	}
	if custom, ok := reflect.TypeAssert[encoding.TextUnmarshaler](to.Addr()); ok {
		if err := custom.UnmarshalText([]byte(text)); err != nil {
			d.Problems.Addf(node.Line, "%s: %v", path, err)
		}
	} else if expected := setScalar(to, text); expected != "" {
		d.mismatch(node, path, expected)
	}
}

// wholeNumber leaves out leading zeros, which may or may not mean octal.
var wholeNumber = regexp.MustCompile(`^[-+]?(0|[1-9][0-9]*)$`)

// setScalar stores text in to, or says what was expected in its place.
func setScalar(to reflect.Value, text string) (expected string) {
	if to.Kind() == reflect.String {
		to.SetString(text)
		return ""
	}
	text = strings.TrimSpace(text)
	switch {
	case to.Type() == reflect.TypeFor[time.Duration]():
		duration, err := ParseDuration(text)
		if err != nil {
			return "a duration with a unit, such as 90s, 10m, 2h or 7d"
		}
		to.SetInt(int64(duration))
	case to.Kind() == reflect.Bool:
		value, ok := ParseBool(text)
		if !ok {
			return "true or false"
		}
		to.SetBool(value)
	case to.CanFloat():
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return "a number"
		}
		to.SetFloat(value)
	case !wholeNumber.MatchString(text):
		return "a whole number with no leading zero"
	default:
		value, err := strconv.ParseInt(text, 10, 64)
		switch {
		case err == nil && to.CanInt() && !to.OverflowInt(value):
			to.SetInt(value)
		case err == nil && to.CanUint() && value >= 0 && !to.OverflowUint(uint64(value)):
			to.SetUint(uint64(value))
		default:
			return "a whole number within range"
		}
	}
	return ""
}

// ParseBool reads true, yes and on, and their opposites, in any letter case.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

var leadingDays = regexp.MustCompile(`^(\d{1,4})d(.*)$`)

// ParseDuration reads what time.ParseDuration does, and days as in "7d" or
// "1d12h". A negative duration is an error.
func ParseDuration(text string) (time.Duration, error) {
	spelled := strings.ToLower(strings.TrimSpace(text))
	if parts := leadingDays.FindStringSubmatch(spelled); parts != nil {
		days, _ := strconv.Atoi(parts[1]) // the pattern admits only digits
		spelled = strconv.Itoa(24*days) + "h" + parts[2]
	}
	duration, err := time.ParseDuration(spelled)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%.40q is not a duration: write it with a unit, such as 90s, 10m, 2h or 7d", text)
	}
	return duration, nil
}

func (d *Document) mismatch(node *yaml.Node, path, expected string) {
	found := fmt.Sprintf("%.40q", node.Value)
	switch node.Kind {
	case yaml.MappingNode:
		found = "key: value lines"
	case yaml.SequenceNode:
		found = "a list"
	}
	d.Problems.Addf(node.Line, "%s must be %s, not %s.", subject(path), expected, found)
}
