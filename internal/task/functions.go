package task

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"

	"github.com/muster-ops/muster/internal/shell"
	"github.com/muster-ops/muster/internal/strictyaml"
)

// The sprig functions on offer, by what guards them. Left out are those that
// read a clock, the environment or randomness, that change a map in place, and
// the decoders, which would turn a plain word into free text.
const (
	plainFunctions = `upper lower title trim trimAll trimPrefix trimSuffix trunc substr nospace contains hasPrefix hasSuffix
		quote squote cat snakecase camelcase kebabcase split splitList toString toStrings sortAlpha
		toJson toRawJson b64enc sha1sum sha256sum base dir ext clean isAbs
		regexQuoteMeta semverCompare list first last rest initial append prepend concat reverse compact has chunk
		dict pick omit`
	// Only these accept a key that the values leave blank.
	testingFunctions    = `default empty coalesce kindIs eq ne`
	lookupFunctions     = `hasKey get dig`
	integerFunctions    = `add add1 sub mul div mod max min`
	arithmeticFunctions = `addf subf mulf divf maxf minf floor ceil int int64 float64`
	countingFunctions   = `until untilStep seq`
	// The result or the time of these grows with the product of two arguments.
	multiplyingFunctions = `repeat indent nindent replace join without regexMatch regexFind regexReplaceAll regexReplaceAllLiteral regexSplit`
)

const maxCount = 100_000

// A guard inspects a call before it is made. It may replace arguments.
type guard func(args []reflect.Value) error

func (o *output) functions() template.FuncMap {
	available := sprig.HermeticTxtFuncMap()
	maps.Copy(available, template.FuncMap{
		"shellQuote": shell.Quote, "keys": sortedKeys, "uniq": unique,
		"print": fmt.Sprint, "println": fmt.Sprintln, "printf": printf,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
		"eq": func(a any, others ...any) bool {
			return slices.ContainsFunc(others, func(b any) bool { return equal(a, b) })
		},
		"ne": func(a, b any) bool { return !equal(a, b) },
		"lt": ordered(-1), "le": ordered(-1, 0), "gt": ordered(1), "ge": ordered(1, 0),
	})
	functions := template.FuncMap{
		"_pay":   o.pay,
		"_truth": truth,
		"not":    func(value any) bool { return !truth(value) },
		"index":  index,
		"ternary": func(yes, no, condition any) any {
			if truth(condition) {
				return yes
			}
			return no
		},
		"fail": func(message string) (string, error) {
			o.declined = true
			return "", errors.New(message)
		},
	}
	for name := range strings.FieldsSeq(lookupFunctions) {
		functions[name] = available[name]
	}
	for names, check := range map[string]guard{
		plainFunctions + " shellQuote keys uniq print println html js urlquery lt le gt ge": needValues,
		testingFunctions:                 nil,
		arithmeticFunctions:              needNumbers,
		integerFunctions:                 needWholeNumbers,
		countingFunctions:                limitCount,
		multiplyingFunctions + " printf": limitProduct,
	} {
		for name := range strings.FieldsSeq(names) {
			functions[name] = o.metered(reflect.ValueOf(available[name]), check)
		}
	}
	return functions
}

// metered wraps a function so that it pays for its arguments and its result.
// The wrapper takes arguments of any type, so that the number 8 serves where
// text is wanted and the input "8" where a number is.
func (o *output) metered(function reflect.Value, check guard) func(...any) (any, error) {
	return func(given ...any) (any, error) {
		for _, arg := range given {
			if err := o.weigh(reflect.ValueOf(arg), 0); err != nil {
				return nil, err
			}
		}
		args, err := convertArgs(function.Type(), given)
		if err == nil && check != nil {
			err = check(args)
		}
		if err != nil {
			return nil, err
		}
		results := function.Call(args)
		if len(results) == 2 && !results[1].IsNil() {
			return nil, fmt.Errorf("%v", results[1])
		}
		return results[0].Interface(), cmp.Or(o.charge(stepWork), o.weigh(results[0], 0))
	}
}

// weigh charges for a value's size, and refuses one that holds a withheld input.
func (o *output) weigh(value reflect.Value, depth int) error {
	if depth > 2*strictyaml.MaxDepth {
		return errTooMuchWork
	}
	switch value.Kind() {
	case reflect.Interface:
		return o.weigh(value.Elem(), depth)
	case reflect.Struct:
		if input, ok := reflect.TypeAssert[withheld](value); ok {
			return input.refuse()
		}
	case reflect.String:
		return o.charge(16 + value.Len())
	case reflect.Slice, reflect.Map:
		for key, item := range value.Seq2() {
			if err := cmp.Or(o.weigh(key, depth+1), o.weigh(item, depth+1)); err != nil {
				return err
			}
		}
	}
	return o.charge(16)
}

func convertArgs(function reflect.Type, given []any) ([]reflect.Value, error) {
	fixed := function.NumIn()
	if function.IsVariadic() {
		fixed--
	}
	if len(given) < fixed || len(given) > fixed && !function.IsVariadic() {
		return nil, fmt.Errorf("the function takes %d arguments, not %d", fixed, len(given))
	}
	args := make([]reflect.Value, len(given))
	for i, arg := range given {
		want := function.In(min(i, function.NumIn()-1))
		if i >= fixed {
			want = want.Elem()
		}
		value := reflect.ValueOf(arg)
		number, isNumber := numeric(arg)
		switch {
		case arg == nil && want.Kind() == reflect.Interface:
			args[i] = reflect.Zero(want)
		case arg == nil:
			return nil, errBlank
		case value.Type().AssignableTo(want):
			args[i] = value
		case want.Kind() == reflect.String && (isNumber || value.Kind() == reflect.Bool):
			args[i] = reflect.ValueOf(fmt.Sprint(arg))
		case want.Kind() == reflect.Int && isNumber && number == math.Trunc(number):
			args[i] = reflect.ValueOf(int(number))
		default:
			return nil, fmt.Errorf("argument %d must be of type %s, not %.40q", i+1, want, fmt.Sprint(arg))
		}
	}
	return args, nil
}

func needValues(args []reflect.Value) error {
	if slices.ContainsFunc(args, func(arg reflect.Value) bool { return arg.Interface() == nil }) {
		return errBlank
	}
	return nil
}

// needNumbers refuses what sprig would take for 0, and reads 010 as ten.
func needNumbers(args []reflect.Value) error {
	for i, arg := range args {
		number, ok := numeric(arg.Interface())
		if !ok {
			return fmt.Errorf("%.40q is not a number", fmt.Sprint(arg))
		}
		if arg.Kind() != reflect.String {
			continue
		}
		args[i] = reflect.ValueOf(number)
		if whole, err := strconv.ParseInt(arg.String(), 10, 64); err == nil {
			args[i] = reflect.ValueOf(whole)
		}
	}
	return nil
}

// needWholeNumbers also refuses a fraction, which sprig would cut off.
func needWholeNumbers(args []reflect.Value) error {
	for _, arg := range args {
		if number, _ := numeric(arg.Interface()); number != math.Trunc(number) {
			return fmt.Errorf("%v is not a whole number: use addf, subf, mulf or divf", arg)
		}
	}
	return needNumbers(args)
}

func limitCount(args []reflect.Value) error {
	for _, arg := range args {
		if arg.Int() > maxCount || arg.Int() < -maxCount {
			return fmt.Errorf("a template can count to %d at most", maxCount)
		}
	}
	return nil
}

func limitProduct(args []reflect.Value) error {
	sizes := []float64{1, 1}
	for _, arg := range args {
		switch arg.Kind() {
		case reflect.Int:
			sizes = append(sizes, math.Abs(float64(arg.Int())))
		default:
			sizes = append(sizes, float64(len(fmt.Sprint(arg))))
		}
	}
	slices.Sort(sizes)
	if sizes[len(sizes)-1]*sizes[len(sizes)-2] > maxWork {
		return errTooMuchWork
	}
	return needValues(args)
}

var decimal = regexp.MustCompile(`^[-+]?\d+(\.\d+)?$`)

// numeric reads a number, or text such as 1.10 that was kept as typed.
func numeric(value any) (float64, bool) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return float64(v.Int()), true
	case v.CanFloat():
		return v.Float(), true
	case v.Kind() == reflect.String && decimal.MatchString(v.String()):
		number, err := strconv.ParseFloat(v.String(), 64)
		return number, err == nil
	}
	return 0, false
}

// truth is a template's usual idea of truth, except that text which spells
// false or zero is false: inputs are always text.
func truth(value any) bool {
	if number, ok := numeric(value); ok {
		return number != 0
	}
	if text, ok := value.(string); ok {
		if spelled, ok := strictyaml.ParseBool(text); ok {
			return spelled
		}
	}
	isTrue, _ := template.IsTrue(value) // false for a kind that has no truth
	return isTrue
}

// equal compares text as text, so that version 1.10 is not 1.1, and reads text
// as a number or boolean only beside one.
func equal(a, b any) bool {
	if _, isText := a.(string); isText {
		a, b = b, a
	}
	switch a := a.(type) {
	case string:
		return a == b
	case nil:
		return b == nil || b == ""
	case bool:
		spelled, ok := strictyaml.ParseBool(fmt.Sprint(b))
		return ok && spelled == a
	}
	x, xOK := numeric(a)
	y, yOK := numeric(b)
	return xOK && yOK && x == y || reflect.DeepEqual(a, b)
}

// ordered returns a comparison that holds when the order is one of those given.
func ordered(holds ...int) func(a, b any) (bool, error) {
	return func(a, b any) (bool, error) {
		x, xOK := numeric(a)
		y, yOK := numeric(b)
		if xOK && yOK {
			return slices.Contains(holds, cmp.Compare(x, y)), nil
		}
		s, sOK := a.(string)
		t, tOK := b.(string)
		if !sOK || !tOK {
			return false, fmt.Errorf("cannot tell the order of %.40q and %.40q", fmt.Sprint(a), fmt.Sprint(b))
		}
		return slices.Contains(holds, strings.Compare(s, t)), nil
	}
}

// index replaces the built-in, which prints "<no value>" for a missing key.
func index(from any, keys ...any) (any, error) {
	for _, key := range keys {
		value := reflect.ValueOf(from)
		position, isNumber := numeric(key)
		var found reflect.Value
		if value.Kind() == reflect.Map {
			found = value.MapIndex(reflect.ValueOf(fmt.Sprint(key)))
		} else if value.Kind() == reflect.Slice && isNumber && position >= 0 && position < float64(value.Len()) {
			found = value.Index(int(position))
		}
		if !found.IsValid() {
			return nil, fmt.Errorf("there is no entry %.40q", fmt.Sprint(key))
		}
		from = found.Interface()
	}
	return from, nil
}

var hugeWidth = regexp.MustCompile(`%[^a-zA-Z%]*(\d{4}|\*)`)

func printf(format string, args ...any) (string, error) {
	if hugeWidth.MatchString(format) {
		return "", errors.New("a width must be a number below 1000")
	}
	text := fmt.Sprintf(format, args...)
	if strings.Contains(text, "%!") && !strings.Contains(fmt.Sprint(format, args), "%!") {
		return "", fmt.Errorf("the format does not fit its arguments (%.80s): use %%v, or int to make a number", text)
	}
	return text, nil
}

func sortedKeys(mapping map[string]any) []string { return slices.Sorted(maps.Keys(mapping)) }

// unique replaces sprig's uniq, whose time grows with the square of the list.
func unique(list any) []any {
	var kept []any
	seen := map[string]bool{}
	for _, item := range reflect.ValueOf(list).Seq2() {
		if text := fmt.Sprint(item); !seen[text] {
			seen[text], kept = true, append(kept, item.Interface())
		}
	}
	return kept
}
