package codec_test

import (
	"fmt"
	"log"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops/codec"
)

func Example() {
	body, header, err := codec.NewEncoder(codec.EncoderOptions{}).Append(nil, &kit.Circle{Radius: 2})
	if err != nil {
		log.Fatal(err)
	}
	d := codec.NewDecoder(codec.DecoderOptions{Packages: []*codec.Package{kit.Types}})
	if err := d.SetHeader(*header); err != nil {
		log.Fatal(err)
	}
	obj, err := d.Decode(body)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q %s %v\n", header.TypeString, header.Stamp, obj.(*kit.Circle).Radius)
	// Output: "kit.Circle kit.Shape " ~5N-snbgaRyG 2
}
