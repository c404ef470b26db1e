package store

import "time"

// Task is a stored task in gslave's form: a template and its values.
type Task struct {
	Name      string    `json:"name"`
	Template  string    `json:"template"`
	Values    string    `json:"values"`
	Updated   time.Time `json:"updated,omitzero"`
	UpdatedBy string    `json:"updatedBy,omitempty"`
}

// Tasks is the tasks, by name.
func (s *Store) Tasks() Collection[Task] {
	return s.collection("tasks", "task", func(t *Task) index { return index{ID: t.Name} })
}
