// Costs reads Headrace's journal to its present end, and prints what each session cost as JSON.
package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

const fetchTimeout = 30 * time.Second

var errPartsGone = errors.New("the parts of a large record are gone")

type Total struct {
	Calls        int     `json:"calls"`
	InputTokens  int64   `json:"input_tokens"`
	OutputTokens int64   `json:"output_tokens"`
	CostUSD      float64 `json:"cost_usd"`
}

func main() {
	folder := flag.String("schemas", "../../schemas", "the folder of published schemas")
	flag.Parse()
	if err := run(*folder); err != nil {
		fmt.Fprintln(os.Stderr, "costs:", err)
		os.Exit(1)
	}
}

func run(folder string) error {
	schemas, err := LoadSchemas(folder)
	if err != nil {
		return err
	}
	journal := cmp.Or(os.Getenv("HEADRACE_TOPIC_PREFIX"), "headrace") + ".journal"
	ends, err := endOffsets(journal)
	if err != nil {
		return err
	}
	totals := map[string]Total{}
	for partition, end := range ends {
		fence := Fence(-1)
		err := read(journal, partition, 0, end.Offset, func(record *kgo.Record) error {
			if !fence.Admits(record) {
				return nil
			}
			event, err := decodeWhole(schemas, record)
			if errors.Is(err, errPartsGone) {
				return nil // its session is being erased
			}
			add(totals, event)
			return err
		})
		if err != nil {
			return err
		}
	}
	output := json.NewEncoder(os.Stdout)
	output.SetIndent("", "  ")
	return output.Encode(totals)
}

func add(totals map[string]Total, event Event) {
	switch event.Type {
	case "session.erased":
		delete(totals, event.Path)
	case "model.answered", "context.compacted":
		if event.Origin != nil {
			return // a fork's copy was paid for where it happened
		}
		total, usage := totals[event.Path], event.Payload.Usage
		total.Calls++
		total.InputTokens += usage.InputTokens
		total.OutputTokens += usage.OutputTokens
		total.CostUSD += usage.CostUSD
		totals[event.Path] = total
	}
}

// decodeWhole gives the record's event, or the large one that it stands in for.
func decodeWhole(schemas Schemas, record *kgo.Record) (Event, error) {
	event, err := schemas.Decode(Header(record, "schema"), record.Value)
	if err != nil || event.Type != "record.split" {
		return event, err
	}
	split := event.Payload
	var whole []byte
	err = read(split.Topic, record.Partition, slices.Min(split.Offsets), slices.Max(split.Offsets)+1, func(part *kgo.Record) error {
		if !slices.Contains(split.Offsets, part.Offset) {
			return nil
		}
		stored, err := schemas.Decode(Header(part, "schema"), part.Value)
		whole = append(whole, stored.Payload.Data...)
		return err
	})
	if err != nil {
		return Event{}, err
	}
	if sum := sha256.Sum256(whole); hex.EncodeToString(sum[:]) != split.SHA256 {
		return Event{}, errPartsGone
	}
	return schemas.Decode(split.Fingerprint, whole)
}

// read visits what is stored in one partition from start to before stop.
func read(topic string, partition int32, start, stop int64, visit func(*kgo.Record) error) error {
	client, err := connect(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(start)}}),
		kgo.FetchMaxWait(100*time.Millisecond),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	for next := start; next < stop; {
		ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
		fetches := client.PollFetches(ctx)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading %s[%d]: %w", topic, partition, err)
		}
		for _, record := range fetches.Records() {
			if next = record.Offset + 1; next > stop {
				break
			}
			if err := visit(record); err != nil {
				return fmt.Errorf("%s[%d] at %d: %w", topic, partition, record.Offset, err)
			}
		}
	}
	return nil
}

func endOffsets(topic string) (map[int32]kadm.ListedOffset, error) {
	client, err := connect()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return nil, fmt.Errorf("can't read %s: %w", topic, err)
	}
	return ends[topic], nil
}

func connect(options ...kgo.Opt) (*kgo.Client, error) {
	brokers := os.Getenv("HEADRACE_BROKERS")
	if brokers == "" {
		return nil, errors.New(`HEADRACE_BROKERS is not set; run: eval "$(headrace env --processor)"`)
	}
	options = append(options, kgo.SeedBrokers(strings.Split(brokers, ",")...))
	if user := os.Getenv("HEADRACE_SASL_USERNAME"); user != "" {
		options = append(options, kgo.SASL(plain.Auth{User: user, Pass: os.Getenv("HEADRACE_SASL_PASSWORD")}.AsMechanism()))
	}
	return kgo.NewClient(options...)
}
