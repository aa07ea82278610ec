package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

const frameBytes = 5

// Event has the fields that this program uses. Decoding skips the others.
type Event struct {
	Type    string  `avro:"type"`
	Path    string  `avro:"path"`
	Origin  *string `avro:"origin"`
	Payload struct {
		Usage struct {
			InputTokens  int64   `avro:"input_tokens"`
			OutputTokens int64   `avro:"output_tokens"`
			CostUSD      float64 `avro:"cost_usd"`
		} `avro:"usage"`

		// Of record.split and part.stored.
		Topic       string  `avro:"topic"`
		Offsets     []int64 `avro:"offsets"`
		SHA256      string  `avro:"sha256"`
		Fingerprint string  `avro:"fingerprint"`
		Data        []byte  `avro:"data"`
	} `avro:"payload"`
}

// Schemas are the published schemas, by fingerprint.
type Schemas map[string]avro.Schema

func LoadSchemas(folder string) (Schemas, error) {
	index, err := os.ReadFile(filepath.Join(folder, "index.txt"))
	if err != nil {
		return nil, err
	}
	schemas := Schemas{}
	for line := range strings.Lines(string(index)) {
		var eventType, version, fingerprint string
		if _, err := fmt.Sscan(line, &eventType, &version, &fingerprint); err != nil {
			return nil, fmt.Errorf("index.txt: %w", err)
		}
		text, err := os.ReadFile(filepath.Join(folder, eventType+".v"+version+".avsc"))
		if err != nil {
			return nil, err
		}
		// Versions of one event share their names, so each needs a cache of its own.
		if schemas[fingerprint], err = avro.ParseBytesWithCache(text, "", &avro.SchemaCache{}); err != nil {
			return nil, err
		}
	}
	return schemas, nil
}

func (s Schemas) Decode(fingerprint string, value []byte) (event Event, err error) {
	schema, known := s[fingerprint]
	if !known {
		return event, fmt.Errorf("schema %q is from a newer release; update the schemas folder", fingerprint)
	}
	if len(value) < frameBytes || value[0] != 0 {
		return event, errors.New("the value is not Confluent-framed Avro")
	}
	err = decoder.Unmarshal(schema, value[frameBytes:], &event)
	return event, err
}

// The default refuses strings over 1 MiB.
var decoder = avro.Config{MaxByteSliceSize: 256 << 20}.Freeze()

// Fence is the highest lease seen on one partition.
type Fence int64

// Admits says whether a record is an event of a session's history. It must see every record, in order.
func (f *Fence) Admits(record *kgo.Record) bool {
	if bytes.HasPrefix(record.Key, []byte("claim#")) {
		*f = max(*f, Fence(record.Offset))
	}
	lease, err := strconv.ParseInt(Header(record, "lease"), 10, 64)
	if record.Value == nil || !bytes.HasPrefix(record.Key, []byte("/")) || err != nil {
		return false
	}
	*f = max(*f, Fence(lease))
	return Fence(lease) == *f
}

func Header(record *kgo.Record, name string) string {
	for _, header := range record.Headers {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}
