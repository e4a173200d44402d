package coding

import (
	"crypto/sha256"
	"slices"
)

// repetition is how long a loop has been in a cycle.
type repetition int

const (
	progressing repetition = iota
	repeating              // the latest turn completed a cycle
	stuck                  // so did the turn before it
)

// maxCycleLength is the longest sequence of turns whose repetition is detected.
const maxCycleLength = 4

// repeatDetector detects turns that repeat with the same results and the same files.
type repeatDetector struct {
	states [][sha256.Size]byte
	last   repetition
}

// record adds a turn, and the patch after it. One turn must occur three times in a row to be a cycle, and a longer sequence twice.
func (d *repeatDetector) record(fingerprint string, current patch) repetition {
	d.states = append(d.states, sha256.Sum256([]byte(fingerprint+string(current))))
	previous := d.last
	d.last = progressing
	for length := 1; length <= maxCycleLength; length++ {
		if d.endsInCycle(length, max(length, 2)) {
			d.last = min(previous+1, stuck)
		}
	}
	return d.last
}

// endsInCycle reports whether each of the last count states equals the one that is length before it.
func (d *repeatDetector) endsInCycle(length, count int) bool {
	if len(d.states) < length+count {
		return false
	}
	for i := len(d.states) - count; i < len(d.states); i++ {
		if d.states[i] != d.states[i-length] {
			return false
		}
	}
	return true
}

// removeNumbers removes what differs between two runs of one command, such as its duration.
func removeNumbers(output string) string {
	return string(slices.DeleteFunc([]byte(output), func(b byte) bool { return '0' <= b && b <= '9' }))
}
