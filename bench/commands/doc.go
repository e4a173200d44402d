// Package commands times every command and public package at a usual size and at ten times
// that, and tries each stated limit under a cap on memory and time. The model is scripted.
//
//	go -C bench test ./commands -run '^$' -bench Commands
//	go -C bench test ./commands -run '^$' -bench Packages
//	go -C bench test ./commands -run '^$' -bench Limits -benchtime 1x
package commands
