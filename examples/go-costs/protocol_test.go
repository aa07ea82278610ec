package main

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

type vectors struct {
	Partitioning []struct {
		Path              string
		Partitions, Gives int
	}
	Framing []struct {
		Fingerprint, Value string
		Event              struct{ Type, Path string }
	}
	Fencing []struct {
		Name    string
		Lease   Fence
		Records []struct {
			Offset            int64
			Key, Lease        string
			Tombstone, Counts bool
		}
	}
}

func load(t *testing.T) (published vectors) {
	text, err := os.ReadFile("../../docs/protocol-vectors.json")
	if err == nil {
		err = json.Unmarshal(text, &published)
	}
	if err != nil || len(published.Partitioning)*len(published.Framing)*len(published.Fencing) == 0 {
		t.Fatal("no vectors: ", err)
	}
	return published
}

func TestPartitioning(t *testing.T) {
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for _, vector := range load(t).Partitioning {
		if got := partitioner.Partition(&kgo.Record{Key: []byte(vector.Path)}, vector.Partitions); got != vector.Gives {
			t.Errorf("%+v: got %d", vector, got)
		}
	}
}

func TestFraming(t *testing.T) {
	schemas, err := LoadSchemas("../../schemas")
	if err != nil {
		t.Fatal(err)
	}
	for _, vector := range load(t).Framing {
		value, _ := hex.DecodeString(vector.Value)
		event, err := schemas.Decode(vector.Fingerprint, value)
		if err != nil || event.Type != vector.Event.Type || event.Path != vector.Event.Path {
			t.Errorf("%s: got %+v, %v", vector.Event.Type, event, err)
		}
	}
}

func TestFencing(t *testing.T) {
	for _, vector := range load(t).Fencing {
		fence := vector.Lease
		for _, given := range vector.Records {
			record := kgo.Record{Offset: given.Offset, Key: []byte(given.Key), Value: []byte{0}}
			if given.Lease != "" {
				record.Headers = []kgo.RecordHeader{{Key: "lease", Value: []byte(given.Lease)}}
			}
			if given.Tombstone {
				record.Value = nil
			}
			if fence.Admits(&record) != given.Counts {
				t.Errorf("%s: wrong at offset %d", vector.Name, given.Offset)
			}
		}
	}
}
