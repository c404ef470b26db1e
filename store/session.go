package store

// Session is one sign-in to the console. Its id starts with its expiry, so
// that expired ones can be deleted as a range.
type Session struct {
	ID string
	// Proof is what the person signed in with, encrypted with the secret in their cookie.
	Proof []byte
}

// Sessions is the sign-ins, soonest to expire first.
func (s *Store) Sessions() Collection[Session] {
	return s.collection("sessions", "session", func(v *Session) index { return index{ID: v.ID} })
}
