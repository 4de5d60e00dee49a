package names

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const maxTagValue = 255

// Kept values are stored as a URL's query, spelt with the characters that a tag allows.
var (
	queryToTag = strings.NewReplacer("%", "@", "&", "/", "~", "@7E")
	tagToQuery = strings.NewReplacer("@", "%", "/", "&")
)

// ReadKept returns the values in an NLB's TagKept tags, leaving out any that it cannot read.
func ReadKept(tags map[string]string) map[string]string {
	var text strings.Builder
	for part := 1; tags[TagKept+strconv.Itoa(part)] != ""; part++ {
		text.WriteString(tags[TagKept+strconv.Itoa(part)])
	}
	query, _ := url.ParseQuery(tagToQuery.Replace(text.String()))
	if len(query) == 0 {
		return nil
	}
	values := map[string]string{}
	for key := range query {
		values[key] = query.Get(key)
	}
	return values
}

// KeptTags returns the tags that store the values on an NLB with the present tags. A part
// that is no longer needed comes back empty, so that one call makes the whole change.
func KeptTags(values, present map[string]string) map[string]string {
	query, tags := url.Values{}, map[string]string{}
	for key, value := range values {
		query.Set(key, value)
	}
	for chunk := range slices.Chunk([]byte(queryToTag.Replace(query.Encode())), maxTagValue) {
		tags[TagKept+strconv.Itoa(len(tags)+1)] = string(chunk)
	}
	for key := range present {
		if _, needed := tags[key]; !needed && strings.HasPrefix(key, TagKept) {
			tags[key] = ""
		}
	}
	return tags
}
