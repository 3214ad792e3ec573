package config

import "encoding/json"

// extensionsJSON holds the members that appear only where they differ from the default.
type extensionsJSON struct {
	Encoding     Encoding `json:"encoding,omitzero"`
	Delivery     Delivery `json:"delivery,omitzero"`
	MaxRate      int64    `json:"maxRate,omitzero"`
	HistoryDepth int      `json:"historyDepth,omitzero"`
	Lifespan     int64    `json:"lifespan,omitzero"`
	KeyFile      string   `json:"keyFile,omitzero"`
}

func (t *Topic) extensionsJSON() extensionsJSON {
	x := extensionsJSON{t.Encoding, t.Delivery, t.MaxRate, t.HistoryDepth, t.Lifespan.Milliseconds(), t.KeyFile}
	if x.Encoding == EncodingOPS {
		x.Encoding = ""
	}
	if x.Delivery == Classic {
		x.Delivery = ""
	}
	return x
}

// MarshalJSON writes the resolved settings under the names of their XML elements, with times in milliseconds.
func (d *Domain) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		ID               string `json:"domainID"`
		Address          string `json:"domainAddress"`
		LocalInterface   string `json:"localInterface"`
		MetadataPort     int    `json:"metaDataMcPort"`
		DebugPort        int    `json:"debugMcPort"`
		OptNonVirt       bool   `json:"optNonVirt"`
		HeartbeatPeriod  int64  `json:"heartbeatPeriod"`
		HeartbeatTimeout int64  `json:"heartbeatTimeout"`
		extensionsJSON
		Topics []*Topic `json:"topics"`
	}{
		d.ID, d.Address, d.LocalInterface, d.MetadataPort, d.DebugPort, d.OptNonVirt,
		d.HeartbeatPeriod.Milliseconds(), d.HeartbeatTimeout.Milliseconds(),
		d.template().extensionsJSON(), append([]*Topic{}, d.Topics...),
	})
}

// MarshalJSON writes the resolved settings under the names of their XML elements, with times in milliseconds.
func (t *Topic) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Name                string    `json:"name"`
		DataType            string    `json:"dataType"`
		Channel             string    `json:"channel"`
		Transport           Transport `json:"transport"`
		Address             string    `json:"address"`
		Port                int       `json:"port"`
		LocalInterface      string    `json:"localInterface"`
		TimeToLive          int       `json:"timeToLive"`
		SampleMaxSize       int       `json:"sampleMaxSize"`
		InSocketBufferSize  int       `json:"inSocketBufferSize"`
		OutSocketBufferSize int       `json:"outSocketBufferSize"`
		UseAck              bool      `json:"useAck"`
		ResendNum           int       `json:"resendNum"`
		ResendTime          int64     `json:"resendTimeMs"`
		RegisterTime        int64     `json:"registerTimeMs"`
		extensionsJSON
	}{
		t.Name, t.DataType, t.Channel, t.Transport, t.Address, t.Port, t.LocalInterface, t.TimeToLive,
		t.SampleMaxSize, t.InSocketBufferSize, t.OutSocketBufferSize,
		t.UseAck, t.ResendNum, t.ResendTime.Milliseconds(), t.RegisterTime.Milliseconds(),
		t.extensionsJSON(),
	})
}
