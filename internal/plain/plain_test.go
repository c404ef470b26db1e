package plain

import "testing"

func TestTextIsTheSameHoweverItWasSaved(t *testing.T) {
	for _, saved := range []string{"é\nb\n", "\ufeffé\r\nb\r\n", "é\rb\r", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\n\x00", "\xfe\xff\x00\xe9\x00\n\x00b\x00\n"} {
		if got := Text(saved); got != "é\nb\n" {
			t.Errorf("%q gives %q", saved, got)
		}
	}
}

func TestClipSplitsNoCharacter(t *testing.T) {
	for limit, want := range []string{"", "a", "a", "aé", "aé"} {
		if got := Clip("aé", limit); got != want {
			t.Errorf("%d bytes: %q", limit, got)
		}
	}
}
