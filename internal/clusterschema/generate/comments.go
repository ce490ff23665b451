package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
)

// comments holds those of the root package, by "Type" and "Type.Field".
type comments map[string]string

// readComments reads one folder, where the library's reader would parse all below it too.
func readComments(folder string) (comments, error) {
	names, err := filepath.Glob(filepath.Join(folder, "*.go"))
	if err != nil {
		return nil, err
	}
	found := comments{}
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, declaration := range file.Decls {
			if d, ok := declaration.(*ast.GenDecl); ok && d.Tok == token.TYPE {
				found.add(d.Specs[0].(*ast.TypeSpec), d.Doc)
			}
		}
	}
	return found, nil
}

func (c comments) add(t *ast.TypeSpec, doc *ast.CommentGroup) {
	c[t.Name.Name] = doc.Text()
	if s, ok := t.Type.(*ast.StructType); ok {
		for _, field := range s.Fields.List {
			for _, name := range field.Names {
				c[t.Name.Name+"."+name.Name] = field.Doc.Text()
			}
		}
	}
}

// ofType words a type's comment for someone who writes YAML, and so never sees the type's name.
func (c comments) ofType(t reflect.Type) string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if !isOurs(t) || c[t.Name()] == "" {
		return ""
	}
	text := strings.TrimPrefix(strings.TrimPrefix(c[t.Name()], t.Name()+" "), "is ")
	return inYAMLTerms(strings.ToUpper(text[:1])+text[1:], t)
}

func (c comments) ofKey(k key) string {
	if !isOurs(k.owner) {
		return ""
	}
	return inYAMLTerms(c[k.owner.Name()+"."+k.Name], k.owner)
}

var withoutNil = strings.NewReplacer("A nil ", "An unset ", " nil ", " unset ")

// inYAMLTerms puts a comment on one line, with keys for the names of t's fields.
func inYAMLTerms(comment string, t reflect.Type) string {
	text := withoutNil.Replace(strings.Join(strings.Fields(comment), " "))
	if t.Kind() != reflect.Struct {
		return text
	}
	for _, k := range keysOf(t) {
		// Later in its own comment, a name has its common sense, as in "a Host of ssh_config".
		if rest, own := strings.CutPrefix(text, k.Name+" "); own {
			text = k.name + " " + rest
		} else {
			text = regexp.MustCompile(`\b`+k.Name+`\b`).ReplaceAllLiteralString(text, k.name)
		}
	}
	return text
}
