// Package faults kills the real binary at random moments, and checks that nothing is lost or done twice.
//
//	go test ./faults -bench . -benchtime 1x -v
package faults
