package idl_test

import (
	"fmt"

	"github.com/opscast/opscast/idl"
)

func ExampleParse() {
	schema, err := idl.Parse(
		idl.Source{Name: "Shape.idl", Text: "package draw; class Shape { string label; }"},
		idl.Source{Name: "Circle.idl", Text: "package draw; class Circle extends Shape { double[2] centre; }"},
	)
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, class := range schema.Class("draw.Circle").Chain() {
		for _, field := range class.Fields {
			fmt.Println(class.Name, field.Name, field.Type)
		}
	}
	// Output:
	// Shape label string
	// Circle centre double[2]
}

func ExampleErrorList() {
	_, err := idl.Parse(idl.Source{Name: "Point.idl", Text: "package draw;\nclass Point {\n  double x\n  doubel y;\n}"})
	fmt.Println(err)
	// Output:
	// Point.idl:3:11: expected ";" after "x"
	// Point.idl:4:3: unknown type doubel; did you mean double?
}
