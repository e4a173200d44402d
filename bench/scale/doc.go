// Package scale measures the real binary with many workers, a long queue and a large store.
//
//	go test ./scale -bench NAME -benchtime 1x
package scale
