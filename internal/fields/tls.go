package fields

import (
	"cmp"
	"crypto/tls"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// The names of the TLS fields that Benthos's parser leaves to the component.
const (
	TLSEnabled    = "enabled"
	TLSServerName = "server_name"
)

// TLS reads a NewTLS field that is on when any of its settings is given. It is nil if that is off.
func (r Reader) TLS(name string) *tls.Config {
	settings := r.Object(name)
	if settings.Has(TLSEnabled) && !settings.Bool(TLSEnabled) {
		return nil
	}
	given, serverName := Get(r, name, (*service.ParsedConfig).FieldTLS), settings.String(TLSServerName)
	if given == nil && serverName == "" && !settings.Has(TLSEnabled) {
		return nil
	}
	given = cmp.Or(given, &tls.Config{})
	given.ServerName = serverName
	return given
}

// NewTLS is Benthos's own TLS field, to be read with FieldTLS, but it can
// name the server and leave enabled unset. whenOn describes that case.
func NewTLS(name, whenOn string, more ...*service.ConfigField) *service.ConfigField {
	return service.NewObjectField(name, append([]*service.ConfigField{
		service.NewBoolField(TLSEnabled).Description("If unset, TLS is on when " + whenOn + ".").Optional(),
		NewText("root_cas", "The CAs to trust, as PEM text.").Secret(),
		NewText("root_cas_file", "A PEM file with the CAs to trust."),
		service.NewObjectListField("client_certs",
			NewText("cert", "The certificate, as PEM text."),
			NewText("key", "Its private key, as PEM text.").Secret(),
			NewText("cert_file", "A PEM file with the certificate."),
			NewText("key_file", "A PEM file with its private key."),
			NewText("password", "The password of an encrypted key.").Secret(),
		).Description("Certificates to present to the server.").Default([]any{}),
		NewText(TLSServerName, "The name to expect in the server's certificate, if it is not its host."),
		service.NewBoolField("skip_cert_verify").Description("Accept any certificate.").Default(false),
	}, more...)...).Advanced()
}
