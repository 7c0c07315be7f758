"""A Django application that sends one email through Anymail's Resend backend, and prints the events that it gets.

Its arguments are the API's URL, a key, the endpoint's secret, and the port to listen on.
"""

import json
import sys
from wsgiref.simple_server import make_server

import django
from django.conf import settings

url, key, secret, port = sys.argv[1:]
settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    ANYMAIL={"RESEND_API_URL": url, "RESEND_API_KEY": key, "RESEND_SIGNING_SECRET": secret},
    EMAIL_BACKEND="anymail.backends.resend.EmailBackend",
    ROOT_URLCONF=__name__,
    SECRET_KEY="unused",
)
django.setup()
urlpatterns: list[object] = []


def show(event: object, **_: object) -> None:
    names = ["event_type", "recipient", "tags", "metadata", "description", "click_url"]
    print(json.dumps({name: getattr(event, name) for name in names}), flush=True)


def main() -> None:
    # These read the settings as they are imported.
    from anymail.message import AnymailMessage
    from anymail.signals import tracking
    from anymail.webhooks.resend import ResendTrackingWebhookView
    from django.core.wsgi import get_wsgi_application
    from django.urls import path

    urlpatterns.append(path("hook", ResendTrackingWebhookView.as_view()))
    tracking.connect(show)
    server = make_server("127.0.0.1", int(port), get_wsgi_application())

    message = AnymailMessage(
        from_email='"Ёлка, магазин" <orders@shop.test>',
        to=["Анна <anna@a.test>", "gone@a.test"],
        subject="Ваш заказ",
        body="Спасибо",
        tags=["чек"],
        metadata={"order": 7},
    )
    message.attach_alternative('<a href="https://shop.test/order">Заказ</a>', "text/html")
    message.attach("чек.pdf", b"%PDF", "application/pdf")
    message.send()
    server.serve_forever()


main()
