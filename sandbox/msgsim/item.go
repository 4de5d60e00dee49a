package msgsim

import (
	"bytes"
	"cmp"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"nlbsync.dev/nlbsync/shared/topology"
)

type item = map[string]types.AttributeValue

// ItemKey is an item's partition key and sort key.
type ItemKey struct{ Partition, Sort string }

func text(value types.AttributeValue) string {
	if s, ok := value.(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

func keyOf(it item) ItemKey {
	return ItemKey{text(it[topology.PartitionKey]), text(it[topology.SortKey])}
}

func (k ItemKey) item() item {
	return item{
		topology.PartitionKey: &types.AttributeValueMemberS{Value: k.Partition},
		topology.SortKey:      &types.AttributeValueMemberS{Value: k.Sort},
	}
}

func (k ItemKey) check() error {
	if k.Partition == "" || k.Sort == "" || len(k.Partition) > 2048 || len(k.Sort) > 1024 {
		return invalid("The key needs the strings %s (1 to 2048 bytes) and %s (1 to 1024 bytes)", topology.PartitionKey,
			topology.SortKey)
	}
	return nil
}

func exactKey(key item) (ItemKey, error) {
	if len(key) != 2 {
		return ItemKey{}, invalid("The provided key element does not match the schema")
	}
	return keyOf(key), keyOf(key).check()
}

// cloneItem keeps callers from sharing memory with the table.
func cloneItem(it item) item {
	if it == nil {
		return nil
	}
	clone := make(item, len(it))
	for name, value := range it {
		clone[name] = cloneValue(value)
	}
	return clone
}

func cloneValue(value types.AttributeValue) types.AttributeValue {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return new(*v)
	case *types.AttributeValueMemberN:
		return new(*v)
	case *types.AttributeValueMemberBOOL:
		return new(*v)
	case *types.AttributeValueMemberNULL:
		return new(*v)
	case *types.AttributeValueMemberB:
		return &types.AttributeValueMemberB{Value: bytes.Clone(v.Value)}
	case *types.AttributeValueMemberSS:
		return &types.AttributeValueMemberSS{Value: slices.Clone(v.Value)}
	case *types.AttributeValueMemberM:
		return &types.AttributeValueMemberM{Value: cloneItem(v.Value)}
	case *types.AttributeValueMemberL:
		list := make([]types.AttributeValue, len(v.Value))
		for i, element := range v.Value {
			list[i] = cloneValue(element)
		}
		return &types.AttributeValueMemberL{Value: list}
	}
	return nil
}

// itemSize counts as DynamoDB does, attribute names included, and refuses malformed values.
func itemSize(it item) (int, error) {
	total := 0
	for name, value := range it {
		size, err := valueSize(value)
		if err != nil {
			return 0, err
		}
		total += len(name) + size
	}
	return total, nil
}

func valueSize(value types.AttributeValue) (int, error) {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return len(v.Value), nil
	case *types.AttributeValueMemberB:
		return len(v.Value), nil
	case *types.AttributeValueMemberBOOL, *types.AttributeValueMemberNULL:
		return 1, nil
	case *types.AttributeValueMemberN:
		if _, err := strconv.ParseFloat(v.Value, 64); err != nil || strings.Trim(v.Value, "0123456789+-.eE") != "" {
			return 0, invalid("%.40q cannot be converted into a number", v.Value)
		}
		return (len(v.Value)+1)/2 + 1, nil
	case *types.AttributeValueMemberSS:
		if len(v.Value) == 0 {
			return 0, invalid("A string set may not be empty")
		}
		return len(strings.Join(v.Value, "")), nil
	case *types.AttributeValueMemberM:
		size, err := itemSize(v.Value)
		return 3 + len(v.Value) + size, err
	case *types.AttributeValueMemberL:
		total := 3
		for _, element := range v.Value {
			size, err := valueSize(element)
			if err != nil {
				return 0, err
			}
			total += 1 + size
		}
		return total, nil
	}
	return 0, invalid("The simulator supports values of type S, N, B, BOOL, NULL, SS, M and L, not %T", value)
}

// order compares two strings, numbers or byte strings. Other pairs have no order.
func order(left, right types.AttributeValue) (int, bool) {
	switch l := left.(type) {
	case *types.AttributeValueMemberS:
		if r, ok := right.(*types.AttributeValueMemberS); ok {
			return strings.Compare(l.Value, r.Value), true
		}
	case *types.AttributeValueMemberB:
		if r, ok := right.(*types.AttributeValueMemberB); ok {
			return bytes.Compare(l.Value, r.Value), true
		}
	case *types.AttributeValueMemberN:
		if r, ok := right.(*types.AttributeValueMemberN); ok {
			return orderNumbers(l.Value, r.Value)
		}
	}
	return 0, false
}

func orderNumbers(left, right string) (int, bool) {
	leftInt, leftErr := strconv.ParseInt(left, 10, 64)
	rightInt, rightErr := strconv.ParseInt(right, 10, 64)
	if leftErr == nil && rightErr == nil {
		return cmp.Compare(leftInt, rightInt), true
	}
	l, leftOK := new(big.Rat).SetString(left)
	r, rightOK := new(big.Rat).SetString(right)
	if !leftOK || !rightOK {
		return 0, false
	}
	return l.Cmp(r), true
}

func equal(left, right types.AttributeValue) bool {
	if sign, ok := order(left, right); ok {
		return sign == 0
	}
	return left != nil && reflect.DeepEqual(left, right)
}
