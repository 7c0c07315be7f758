
## Routes

routes-hint = The ways out for all mail: directly, or through a relay.
routes-in-settings = Add a route to send through a relay, or to have a spare way out.
route = Route
add-route = Add route
edit-route = Edit
remove-route = Remove route
remove-route-hint = Its events URL stops working, so later bounces of the mail that it has carried are not read.
route-added = Route added
route-removed = Route removed
route-paused = Paused
route-resumed = Resumed
route-name-hint = Latin letters, digits, hyphens, dots and underscores. Events show it, and it cannot be changed.
direct-delivery = Directly to the recipients’ servers
default-route-hint = The relay is set with SYNAPSEA_RELAY_URL and the settings beside it.
relay-url = Relay’s URL
relay-url-hint = Leave it empty to send directly, for example from other addresses.
relay-url-kept = Left as it is, it keeps the stored password. Empty means direct delivery.
relay-provider = Relay service
by-the-host = Known from the URL
events-secret = Events secret
envelope-sender = Envelope sender
envelope-sender-hint = return_path, from, or one address.
delivered-on-accept = Count mail as delivered once the relay has taken it
relay-headers = Headers for the relay
sources = Source addresses
sources-hint = One on each line: a local IP address, and the name that it greets with. They are used in turn.
route-rate = Rate
daily-limit = Daily limit
max-connections = Connections at once
sent-today = Sent today (UTC)
last-event = Last event
standing-unused = Not in use
standing-healthy = Healthy
standing-failing = Failing
standing-silent = No reports
standing-spent = At its limit
standing-paused = Paused
relay = Relay
the-relay = The relay
the-route = The route { $name }
route-is-unused = { $route } is in no rule
route-is-failing = { $route } does not take our mail
route-is-silent = { $route } has taken mail and reported nothing
route-is-spent = { $route } has reached its daily limit
route-is-paused = { $route } is paused
route-hint-unused = Name it in a rule, as the first choice or as a spare.
route-hint-failing = Mail waits in the queue, unless it has a spare way out. Nobody is stop-listed for this.
route-hint-silent = Mail stays “sent”, and no email.delivered is emitted. Turn on success reports at the relay, or count mail as delivered once it is taken (SYNAPSEA_RELAY_DELIVERED=on-accept).
route-hint-no-reports = Mail stays “sent”, and no email.delivered is emitted. Turn on success reports at the relay, or count mail as delivered once it is taken (Manage → Edit).
route-hint-no-events = Mail stays “sent”, and dead addresses are not stop-listed. Check that the relay posts to its events URL.
route-hint-spent = Until midnight UTC, mail waits in the queue, unless it has a spare way out.
route-hint-paused = Mail waits in the queue, unless it has a spare way out.
test-route = Test
test-route-hint = The route is tried as for mail to this domain: a relay is logged in to, or the domain’s own server is greeted. Nothing is sent.
route-test-passed = The test passed. Nothing was sent
route-test-failed = The test failed
problem-route-name = A route’s name has up to 40 Latin letters, digits, dots, hyphens and underscores.
problem-route-taken = There is a route with this name already, or there are too many.
problem-relay-url = Write the URL as smtp://user:password@host:587 or smtps://user:password@host:465.
problem-rate = Write a rate such as 14/s or 500/h.
problem-relay-headers = Write each header as “X-Name: value” in ASCII, and leave out those that Synapsea sets itself.
problem-sources = Write an IP address and a host name on each line.
problem-route-in-use = A rule names this route. Remove that rule first.

## A relay's events

relay-events = Events from { $name }
events-url-hint = Deliveries, bounces and complaints come to this URL. Keep it secret.
events-need-url = There is no URL for events yet. Set SYNAPSEA_PUBLIC_URL on the server.
events-are-signed = An events secret is set, so posts without it are refused.
events-secret-setting = The events secret is optional, and goes in SYNAPSEA_RELAY_EVENTS_SECRET.
events-secret-field = The events secret is optional, and goes in Manage → Edit.
rotate-events-url = Change events URL
rotate-events-url-hint = The old URL works for 24 more hours, so you can paste the new one without losing an event.
events-url-leaked = The old URL has leaked: turn it off now
events-url-rotated = Here is the new URL. Paste it at the relay
relay-reports = Reports
relay-reports-by-mail = Deliveries and bounces come by mail to bounces.<your domain>, and so to this server’s inbound port.
relay-reports-to-mailbox = This relay is given another sender than our return path, so later bounces go to that mailbox and are not read here.
steps-ses =
    Verify your domain in SES, with Easy DKIM.
    Make a standard SNS topic, and subscribe this URL to it over HTTPS with raw delivery off. The subscription is confirmed by itself.
    Make a configuration set that publishes deliveries, delays, bounces, complaints and rejects to the topic, but not opens or clicks.
    Make it the domain’s default set, or add the header X-SES-CONFIGURATION-SET to this route.
    The events secret is the topic’s ARN.
steps-mailgun =
    In your domain’s webhooks, add this URL for delivered mail, temporary and permanent failures, and spam complaints.
    The events secret is the HTTP webhook signing key.
steps-sendgrid =
    Add an Event Webhook with this URL, for delivered, deferred, bounced, dropped and spam reports.
    Turn its signature on. The events secret is the verification key.
steps-postmark =
    In the message stream, add a webhook with this URL for deliveries, bounces and spam complaints.
    Set EnableSmtpApiErrorHooks on the server through Postmark’s API, or you will not hear of mail that it drops.
    The events secret is the webhook’s Basic credentials, as user:password.
steps-brevo =
    Authenticate your domain in Brevo, since it rewrites messages and must sign them itself.
    Add a transactional webhook with this URL, for delivered, deferred, both bounces, blocked, invalid, error and spam.
    The events secret is the webhook’s bearer token, or its Basic credentials as user:password.
steps-mailjet =
    Under event notifications, give this URL for sent, bounce, blocked and spam.
    For an events secret, put user:password@ before the host in that URL, and use the same user:password here.
steps-resend =
    Turn open and click tracking off for your domain in Resend.
    Add a webhook with this URL, for delivered, delayed, bounced, complained, failed and suppressed emails.
    The events secret is the webhook’s signing secret.
steps-postbox =
    Make a Data Streams stream and a Postbox configuration that writes to it, and attach that to your address.
    Make a Cloud Function from examples/postbox.py, with this URL in SYNAPSEA_EVENTS_URL.
    Add a Data Streams trigger that calls the function, with retries.
    The events secret is any text. Give the function the same in SYNAPSEA_EVENTS_SECRET.
steps-unisender =
    Set up your domain in Unisender Go, since it rewrites messages and must sign them itself.
    Add a webhook with this URL for delivered, soft_bounced, hard_bounced and spam, with delivery information turned on.
    The events secret is the API key.

## Rules

rules = Rules
rules-hint = The first rule that matches a recipient decides. Other mail takes the route “default”.
add-rule = Add rule
add-rule-hint = Mail that meets all the conditions takes the first of these routes that works.
no-rules = No rules yet
no-rules-hint = All mail takes the route “default”. Add a rule to use the others.
rule-mail = Mail
rule-routes = Routes, in order
all-mail = All mail
any-project = Any project
rule-from-domain = Sender’s domain
rule-to-domain = Recipient’s domain
rule-to-provider = Recipient’s provider
rule-to-provider-hint = Any domain that it serves: gmail.com also covers the domains whose mail Google runs.
rule-list-true = With a list
rule-list-false = Without a list
nth-route = Route { $number }
reroute-blocked = Also try the next route when our IP address is on a blocklist
reroutes-blocked = also on a blocklist
raise-rule = Move up
remove-rule-question = Remove this rule? Its mail, queued mail too, will follow the other rules.
problem-rules-changed = The rules have changed meanwhile. Reload the page.

## In a timeline

detour-failed = The route { $name } failed, so the next one was tried
detour-blocked = The route { $name } is on a blocklist, so the next one was tried
detour-resting = The route { $name } was passed over, since it was failing
detour-daily_limit = The route { $name } was passed over, since it had reached its daily limit
detour-paused = The route { $name } was passed over, since it was paused
