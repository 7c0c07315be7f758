## Webhooks

webhooks-hint = Signed events about every email, retried until your server takes them.
webhook = Webhook
endpoint = Endpoint
add-endpoint = Add endpoint
no-endpoints = No endpoints yet
no-endpoints-hint = Add your application’s URL, and it will hear of deliveries, bounces, complaints, opens and clicks.
endpoint-url-hint = Each event arrives here as a POST request with a JSON body.
events = Events
event = Event
any-event = Any event
event-types =
    { $count ->
        [one] { $count } event type
       *[other] { $count } event types
    }
event-sent = Handed to the server
event-delivered = Accepted by the server
event-bounced = Bounced: the address is dead
event-rejected = Rejected: keep the address
event-complained = Reported as spam
event-opened = Opened
event-clicked = Link clicked
event-failed = Could not be sent
event-deferred = Delayed, to be retried
event-suppressed = Skipped: on the stop-list
event-unsubscribed = Unsubscribed
condition = Health
condition-unused = No requests yet
condition-healthy = Healthy
condition-failing = Failing
condition-down = Down
condition-paused = Paused
trouble-failing = Requests to the endpoint are failing, and are being retried
trouble-down = The endpoint is down, and some events have run out of retries
failing-since = Failing since
has-failed-hint = They ran out of retries, but are kept and can be sent again.
requests-today = Requests, 24 h
success-rate = Success, 24 h
response-time = Mean response
backlog = Waiting
last-success = Last success
endpoint-added = Endpoint added. Save its signing secret now
secret-rotated = Here is the new signing secret. Save it now
secret-hint = It will not be shown again. Give it to your receiver as SYNAPSEA_WEBHOOK_SECRET, and check every request’s signature as below.
receiver-example = Receiver example
receiver-hint = Check the signature over the raw body, and answer with a 2xx. An event can arrive twice, so skip any id that you have seen.
manage = Manage
edit-endpoint = Edit endpoint
event-format = Format of events
format-resend = Resend’s, for a handler that was written for it
response-cut = This is only the start of the answer.
custom-headers = Custom headers
custom-headers-hint = One “Name: value” per line. Saved values are never shown; leave “(hidden)” to keep one, unless you change the host.
max-concurrency = Requests at once
rate-limit = Requests per second
automatic = Automatic
unlimited = No limit
pause = Pause
resume = Resume
endpoint-paused = The endpoint is paused
endpoint-paused-hint = Events wait in the queue and use up no attempts.
endpoint-resumed = Sending has resumed
rotate-secret = Rotate secret
rotate = Rotate
rotate-hint = You will get a new secret. The old one keeps working for 24 hours, so you can update your receiver without losing an event.
secret-leaked = The old secret has leaked: stop using it at once
old-secret-until = The previous secret also works until
send-test = Send a test event
send-test-hint = A made-up event, signed and retried like a real one. Its data has "test": true.
test-queued = The test event is on its way
test = test
test-event = None: a test event
recover = Recover failed events
recover-hint = Events that ran out of retries are queued again, with the same ids and fresh signatures.
recover-since = Those that failed since
recover-since-hint = Leave it empty to recover them all.
recovered =
    { $count ->
        [0] No events failed in that time
        [one] { $count } event is queued again
       *[other] { $count } events are queued again
    }
remove-endpoint = Remove endpoint
remove-endpoint-hint = Its history and its waiting events go with it. To stop requests for a while, pause it instead.
endpoint-removed = Endpoint removed
request-history = Request history
live = Updates live
no-requests = No requests yet
no-requests-hint = They appear here as soon as something happens to an email. Send a test event to try your receiver.
no-such-requests-hint = Search by a whole address or an id, or try other filters.
delivery-pending = Pending
delivery-retrying = Retrying
delivery-delivered = Delivered
delivery-failed = Failed
answer = Response
no-answer = No response
attempts = Attempts
attempt-number = Attempt { $number }
next-attempt = Next attempt
after-resuming = When the endpoint is resumed
no-retries-left = None: retries have run out
no-attempts = No attempts yet
no-attempts-hint = The event is in the queue. This page will update by itself.
error = Error
response-body = Response body
empty-body = Empty
request-headers = Request headers
request-body = Request body
body-readable = Formatted
body-exact = Exactly as signed
copy-as-curl = Copy as curl
curl-hint = The same body with a fresh signature, good for five minutes. A custom header’s value is taken from a variable such as HEADER_AUTHORIZATION
retry-now = Retry now
resend = Send again
retry-queued = Sending again
retry-waits = It will be sent when the endpoint is resumed

## Why a request has failed

condition-behind = Has undelivered events
trouble-behind = The endpoint works, but some events were never delivered to it
failed-events =
    { $count ->
        [one] { $count } event was never delivered
       *[other] { $count } events were never delivered
    }
failed-events-at-least = At least { $count } events were never delivered
recipient-or-event = A recipient, or the id of an event or email
retry-needless = It is being sent already, or waits for its turn
waits-on-hold = It will be sent when the server runs without --hold
request-status = It answered { $code }.
request-redirected = It redirected to { $target }. Redirects are not followed, so use the final URL.
request-private_address = { $ip } is not a public address. To allow it, add its range to SYNAPSEA_ALLOW_NETWORKS.
request-name_not_found = The name { $name } was not found in DNS.
request-dns_failed = DNS did not answer.
request-refused = The connection was refused: nothing listens on that port.
request-timed_out = There was no answer within { $seconds } s.
request-closed = The connection was closed before a full answer came.
request-malformed = The answer is not valid HTTP/1.1.
request-certificate_expired = The certificate has expired.
request-certificate_for_another = The certificate is for another name, or has no subjectAltName.
request-certificate_untrusted = The certificate is self-signed, lacks its chain or comes from an unknown authority. Your own belongs in SYNAPSEA_EXTRA_CA.
request-no_tls = The server does not speak TLS on this port.
request-other = The request failed: { $detail }
