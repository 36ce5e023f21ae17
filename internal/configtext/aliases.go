package configtext

import "gopkg.in/yaml.v3"

// spellOutProcessors replaces each alias that stands for a list of processors, or for
// a component that has one. Benthos would run that input or output without them.
func spellOutProcessors(doc Document) (_ Document, err error) {
	var aliases []*yaml.Node
	for node := range descend(doc.Root) {
		for i, child := range node.Content {
			isList := node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i-1].Value == "processors"
			if child.Kind == yaml.AliasNode && (isList || Get(child, "processors") != nil) {
				aliases = append(aliases, child)
			}
		}
	}
	if len(aliases) == 0 {
		return doc, nil
	}
	// The decoder refuses aliases that lead back to themselves, or multiply without bound.
	if err := doc.Root.Decode(new(any)); err != nil {
		return Document{}, err
	}
	for _, alias := range aliases {
		*alias = yaml.Node{Kind: alias.Alias.Kind, Value: alias.Alias.Value, Content: alias.Alias.Content, Line: alias.Line}
	}
	doc.Text, err = Format(doc.Root)
	if err == nil {
		doc.Root, err = parse(doc.Text)
	}
	return doc, err
}
