## Overview

period = Период
period-day = 24 часа
period-week = 7 дней
period-month = 30 дней
checklist-title = С чего начать
checklist-progress = { $done } из { $all }
step-endpoint = Добавьте эндпоинт для вебхуков
step-hint-endpoint = По этому URL ваше приложение будет узнавать, что стало с каждым письмом.
step-action-endpoint = Добавить эндпоинт
step-email = Отправьте тестовое письмо
step-hint-email = Его примет встроенный симулятор, так что домен пока не нужен.
step-action-email = Отправить письмо
step-webhook = Получите первый вебхук
step-hint-webhook = Он считается доставленным, когда эндпоинт ответит кодом 2xx.
step-action-webhook = Открыть историю
step-key = Создайте API-ключ
step-hint-key = С ним приложение отправляет письма по HTTP или SMTP.
step-action-key = Создать ключ
step-domain = Подтвердите домен
step-hint-domain = Добавьте несколько DNS-записей — и можно писать настоящим получателям.
step-action-domain = Настроить домен
look = Посмотреть
high-bounced = Доля возвратов — { $rate } из { $count }
high-hint-bounced = Когда возвратов около 5 %, почтовые сервисы перестают доверять отправителю. Подтверждайте адреса при регистрации и не пишите на устаревшие.
high-complained = Доля жалоб на спам — { $rate } из { $count }
high-hint-complained = Gmail советует держать её ниже 0,1 %, а предел — 0,3 %. Пишите только тем, кто ждёт писем, и упростите отписку.
chart-outcomes = Получатели
measure-sent = Отправлено, без отчёта
measure-delivered = Доставлено
measure-bounced = Возвраты
measure-rejected = Отклонено
measure-complained = Жалобы
measure-recipients = Получатели
measure-attempted = Обработано
measure-pending = Ожидают
measure-expired = Истёк срок
measure-not_sent = Не отправлено
measure-opened = Открыли
measure-clicked = Кликнули
meaning-recipients = Все, кому адресованы принятые письма
meaning-attempted = Все, кроме ожидающих и неотправленных; от этого числа считаются доли
meaning-pending = Запланированы, стоят в очереди или ждут повтора
meaning-sent = Переданы релею, который больше ничего не сообщил
meaning-delivered = Сервер получателя принял письмо и не вернул его
meaning-bounced = Адрес не существует
meaning-rejected = Отказ не из-за адреса
meaning-expired = Сервер не принял письмо вовремя
meaning-not_sent = Стоп-лист, отмена, неподтверждённый домен или наша ошибка
meaning-complained = Пожаловались на спам
meaning-opened = Люди, открывшие хотя бы раз; роботы не учитываются
meaning-clicked = Люди, кликнувшие хотя бы раз; роботы не учитываются
chart-problems = Проблемы
chart-opens = Открыли письмо
chart-clicks = Перешли по ссылке
providers = Почтовые сервисы
providers-hint = Крупнейшие. Доли считаются от обработанных.
provider = Сервис
top-reasons = Частые причины отказов
no-mail-in-period = За этот период писем нет
no-mail-in-period-hint = Отправьте несколько — и здесь будет видно, как их принимает каждый сервис.
queue = Очередь
waiting-queued = Письма ждут отправки
waiting-delivery_delayed = Письма ждут повтора
waiting-scheduled = Письма запланированы
waiting-longest = Самое долгое ожидание вне рассылок
waiting-webhooks = Вебхуки в очереди

## Emails

email = Письмо
address-or-id = Адрес, тема, Message-ID или id
tag = Тег
tags = Теги
recipient = Получатель
subject = Тема
no-subject = (без темы)
from = От кого
to = Кому
cc = Копия
bcc = Скрытая копия
reply-to = Адрес для ответа
list = Рассылка
metadata = Метаданные
no-emails = Писем пока нет
no-emails-hint = Отправьте первое отсюда или из своего приложения с помощью API-ключа.
no-such-emails-hint = Тег нужно вводить целиком. Старые письма удаляются по истечении срока хранения.
send-test-email = Отправить тестовое письмо
simulator-hint = Письма на simulator.test не покидают сервер. Для других событий пишите на bounced@, rejected@, complained@, opened@ или clicked@.
sample-subject = Привет от Synapsea
sample-text = Если вы это читаете, отправка работает.
email-accepted = Письмо принято
cancel-email = Отменить отправку
cancel-email-question = Отменить письмо для всех, кому оно ещё не ушло?
email-canceled = Тем, кто ещё ждал, письмо не уйдёт
email-already-left = Поздно: письмо уже не ждёт отправки
nothing-found-yet = Пока ничего
nothing-found-yet-hint = Перейдите к более старым письмам или уточните даты.
searched-to = Просмотрено до
drop-filter = Убрать этот фильтр
send-by = Не отправлять после
essential = Важное
essential-hint = Без отслеживания; жалоба не мешает
resent-from = Повтор письма
resent-as = Отправлено повторно
resend-email = Отправить снова
resend-email-hint = Они получат новое письмо с тем же содержимым. Стоп-лист действует.
resend-failed = Новое письмо не отправлено; причина — в хронологии
resend-many = Повторить отправку
resend-many-hint = Каждому получателю — один повтор. Адреса из стоп-листа, письма с истёкшим сроком и удалённым содержимым пропускаются.
resend-reason = Причина
any-reason = Любая причина
recipients-domain = Домен получателей
count-recipients = Посчитать получателей
nobody-to-resend = Повторно отправлять некому.
resend-count =
    { $count ->
        [one] Отправить снова { $count } получателю
        [few] Отправить снова { $count } получателям
       *[many] Отправить снова { $count } получателям
    }
resend-begun =
    { $count ->
        [one] { $count } получатель получит письмо снова
        [few] { $count } получателя получат письма снова
       *[many] { $count } получателей получат письма снова
    }
status-scheduled = Запланировано
status-queued = В очереди
status-sent = Отправлено
status-delivery_delayed = Отложено
status-delivered = Доставлено
status-opened = Открыто
status-clicked = Был клик
status-bounced = Возврат
status-rejected = Отклонено
status-failed = Ошибка
status-suppressed = В стоп-листе
status-canceled = Отменено
status-complained = Жалоба
timeline = Хронология
accepted = Принято в Synapsea
events-left-out =
    { $count ->
        [one] Ещё { $count } событие
        [few] Ещё { $count } события
       *[many] Ещё { $count } событий
    }
see-stop-list = Найти в стоп-листе
machine-apple_privacy = Робот: защита Apple Mail
machine-gmail_prefetch = Робот: предзагрузка Gmail
machine-scanner = Робот: сканер
machine-burst = Робот: все ссылки разом
content = Содержимое
view-preview = Просмотр
view-text = Текст
view-source = Исходник
preview-hint = Внешние картинки и ссылки отключены, поэтому просмотр не считается открытием.
inbox-hint = Ссылки работают и считаются кликами. Внешние картинки отключены, открытие не засчитывается.
content-cut = Показано только начало. Письмо целиком — в файле .eml.
no-content = Содержимое уже удалено
no-content-hint = Чтобы хранить его дольше, увеличьте SYNAPSEA_BODY_RETENTION.

## Why mail was refused

reason-no_such_mailbox = Ящика нет
reason-mailbox_closed = Ящик закрыт
reason-no_such_domain = Домена нет
reason-null_mx = Домен не принимает почту
reason-spam = Спам-фильтр
reason-blocklist = Чёрный список
reason-authentication = SPF, DKIM или DMARC
reason-mailbox_full = Ящик переполнен
reason-policy = Политика получателя
reason-rate_limited = Лимит отправки
reason-greylisted = Серый список
reason-forward_failed = Сбой пересылки
reason-routing = Маршрутизация
reason-connection = Нет соединения
reason-dns = Сбой DNS
reason-tls = Сбой TLS
reason-expired = Истёк срок доставки
reason-temporary = Временный сбой
reason-unknown = Причина неясна
reason-domain_not_verified = Домен не подтверждён
reason-all_recipients_suppressed = Все адреса в стоп-листе
reason-suppressed = Адрес в стоп-листе
reason-unsubscribed = Отписка
reason-relay = Сбой релея
reason-relay_dropped = Отброшено релеем
reason-smtputf8_unsupported = Адрес не латиницей
reason-message_too_large = Слишком большое письмо
reason-internal = Внутренний сбой

## Domains

domain = Домен
domains-hint = Письма можно отправлять только с подтверждённого домена.
domains-dev-hint = В режиме разработки можно писать с любого домена, даже неподтверждённого.
add-domain = Добавить домен
domain-name-hint = То, что стоит после @ в адресе отправителя.
no-domains = Доменов пока нет
no-domains-hint = Добавьте домен, с которого будете писать, и получите DNS-записи для него.
domain-verified = Подтверждён
domain-pending = Не подтверждён
domain-added = Домен добавлен. Осталось внести записи в DNS
domain-rival = Этот домен или соседний с ним уже есть в другом проекте
domain-rival-named = Этот домен или соседний с ним уже есть в проекте «{ $name }»
domain-rival-hint = С этими записями проект «{ $project }» сможет отправлять письма от имени домена. Публикуйте их, только если хотите это разрешить.
domain-key-gone = Запись DKIM пропала из DNS
domain-key-gone-hint = Опубликуйте её снова. Без неё домен останется подтверждённым только до
domain-found-verified = Проверили: домен подтверждён
domain-found-pending = Проверили: пока не все записи на месте
check-now = Проверить
checked = Последняя проверка:
dns-records = DNS-записи
dns-records-hint = Добавьте эти записи у своего DNS-хостинга. Если он сам дописывает домен к имени, берите короткое имя. Изменения могут появиться в течение часа; страница проверяет их сама.
purpose-dkim = DKIM
purpose-spf = SPF
purpose-return_path = Обратный адрес
purpose-dmarc = DMARC
purpose-hint-dkim = По ней получатели проверяют подпись ваших писем.
purpose-hint-spf = Разрешает этому серверу или его релею отправлять письма от имени домена. Если SPF-запись уже есть, дополните её.
purpose-hint-return_path = Направляет возвраты и жалобы на этот сервер.
purpose-hint-dmarc = Говорит получателям, что делать с поддельными письмами. Если такая запись уже есть, оставьте её.
recommended = Рекомендуется
record-verified = Найдена
record-missing = Не найдена
record-wrong = С ошибкой
record-unknown = Не проверена
record-type = Тип
record-name = Имя
record-value = Значение
priority = приоритет { $number }
found-in-dns = Сейчас в DNS:
tracking = Отслеживание
tracking-hint = Настройки по умолчанию для писем с этого домена. В отдельном письме их можно переопределить.
tracking-needs-url = Отслеживание заработает, когда на сервере будет задан SYNAPSEA_PUBLIC_URL.
track-opens = Отслеживать открытия
track-clicks = Отслеживать клики
remove-domain = Удалить домен
remove-domain-hint = Письма с него перестанут уходить. Если добавить его снова, понадобится новая запись DKIM.
domain-removed = Домен удалён
domain-found-nothing = DNS не ответил по некоторым записям, поэтому они не проверены
domain-found-faulty = Проверено: нужной домену записи нет, или она неверна
domain-faulty = Нужной домену записи нет, или она неверна
domain-faulty-hint = Письма по-прежнему уходят, но их могут отклонять, а возвраты могут теряться.
purpose-tracking = Хост для ссылок
purpose-hint-tracking = Позволяет ссылкам в письмах вести на ваш собственный домен.
record-name-in = или внутри { $zone }
download-zone = Скачать записи файлом зоны
rotate-dkim = Заменить ключ DKIM
rotate-dkim-hint = Вы получите вторую запись для публикации. Пока она не найдена, письма подписывает нынешний ключ, так что без подписи не уйдёт ни одно.
dkim-rotating = Теперь опубликуйте новую запись DKIM
dkim-next = Новый ключ
dkim-next-hint = Опубликуйте её рядом с нынешней. Как только она будет найдена, подписывать начнёт новый ключ.
dkim-retired = Старая запись { $name } больше не используется для подписи. Она может понадобиться письмам в пути, поэтому удаляйте её не раньше
tracking-subdomain = Поддомен для ссылок
tracking-subdomain-hint = Если указать «links», ссылки будут вести на links.{ $domain }, а не на имя этого сервера.
tracking-host-in-use = Ссылки ведут на { $host }.
tracking-host-pending = Ссылки поведут на { $host }, когда домен будет подтверждён, а запись CNAME выше — найдена.
tracking-host-needs-certificate = Ссылки поведут на { $host }, когда у сервера будет действующий сертификат на это имя.
return-path-label = Другой поддомен для возвратов
return-path-label-hint = Если «bounces» занят другим сервисом, укажите свободный. Изменить его потом нельзя.
dns-missing = По имени { $name } нет записи { $what }.
dns-doubled = Запись { $what } находится по имени { $doubled }, а не { $name }: DNS-хостинг дописал зону сам. Укажите имя как { $short }.
dns-several = Записей { $what } несколько, а должна быть ровно одна.
dns-in_quotes = Кавычки попали в само значение. Введите его без них.
dns-misspelt = Получатели не видят запись: она должна начинаться с { $start }.
dns-other_key = В записи другой ключ или только часть этого. Скопируйте значение ещё раз целиком.
dns-forbidding_tag = Ключ верный, но тег v=, k=, h= или s= запрещает подписывать им почту по RSA-SHA256.
dns-relay_not_allowed = Запись не разрешает отправку через релей. Добавьте в неё include:{ $include }.
dns-only_this_host = Запись разрешает отправку только с этого сервера, а почта уходит через { $relay }.
dns-address_not_allowed = Запись не разрешает отправку с адреса { $ip }.
dns-broken_spf = В записи синтаксическая ошибка, неработающий include или больше 10 запросов к DNS.
dns-no_address = У { $name } нет записи A. Опубликуйте её или задайте SYNAPSEA_PUBLIC_IPS.
dns-bounces_elsewhere = Возвраты пойдут на «{ $host }», а не на { $ours }.
dns-no_policy = В записи должно быть p=none, p=quarantine или p=reject.
dns-points_elsewhere = Запись указывает на { $host }, а не на { $ours }.
dns-unavailable = DNS не ответил ({ $detail }), поэтому о записи ничего не известно.
problem-subdomain = Введите одно слово из букв, цифр и дефисов. Оно не должно совпадать со вторым поддоменом и с именами самого сервера.

## The stop-list

stop-list-hint = На эти адреса письма не отправляются.
address = Адрес
address-or-domain = Адрес, его начало или домен
cause = Источник
any-cause = Любой источник
origin-bounce = Возврат
origin-complaint = Жалоба
origin-manual = Вручную
origin-unsubscribe = Отписка
evidence = Основание
see-email = Открыть письмо
scope-lists = Только рассылки
scope-list = Только рассылка «{ $list }»
no-addresses = Стоп-лист пуст
no-addresses-hint = Несуществующие адреса и жалобы попадают сюда сами. Если вы переезжаете с другого сервиса, импортируйте его список.
no-such-addresses-hint = Ищите по началу адреса или по домену целиком.
add-address = Добавить адрес
add-address-hint = Письма не будут уходить на него, пока вы не уберёте его из списка.
address-added = Адрес добавлен в стоп-лист
address-already-listed = Этот адрес уже в стоп-листе
unlist = Убрать
remove-address-question = Снова отправлять письма на { $address }?
addresses-removed =
    { $count ->
        [0] Подходящих адресов не нашлось
        [one] Из стоп-листа убран { $count } адрес
        [few] Из стоп-листа убрано { $count } адреса
       *[many] Из стоп-листа убрано { $count } адресов
    }
remove-bounces = Убрать возвраты по домену
remove-bounces-hint = На случай, когда почтовый сервис по ошибке объявил живые ящики несуществующими. Жалобы, отписки и ручные записи останутся.
import-addresses = Импорт из файла
import-hint = Подойдёт простой список, CSV-выгрузка другого сервиса или книга Excel. Источник и дата каждой строки сохранятся. До предпросмотра ничего не записывается.
file = Файл
column = Столбец
sheet = Лист
found-by-itself = Определится сам
usual-cause = Источник, если его нет в строке
usual-list = Рассылка для отписок
all-lists = Все рассылки
preview-import = Предпросмотр
stops-bounce = никаких писем
stops-complaint = никаких писем
stops-manual = никаких писем
stops-unsubscribe = без рассылок; чеки и коды будут приходить
import-count =
    { $count ->
        [one] Импортировать { $count } новый адрес
        [few] Импортировать { $count } новых адреса
       *[many] Импортировать { $count } новых адресов
    }
addresses-imported =
    { $count ->
        [0] Новых адресов в файле нет
        [one] Импортирован { $count } адрес
        [few] Импортировано { $count } адреса
       *[many] Импортировано { $count } адресов
    }
already-listed = Уже были в списке: { $count }
rows-skipped = Пропущено строк: { $count }
row-number = Строка { $line }
more-rows-skipped = Остальные строки покажет API с dry_run=true.
export = Экспорт в CSV
reports = Отчёты без письма
reports-hint = Возвраты и жалобы, которые не подошли ни к одному вашему письму и поэтому ни на что не повлияли. Всего получено: { $count }.
no-reports = Таких отчётов нет
no-reports-hint = Делать ничего не нужно. Опознанные отчёты видны в хронологии своего письма.
verdict-bounced = Возврат
verdict-rejected = Отказ
verdict-deferred = Задержка
verdict-expired = Истёк срок
verdict-complained = Жалоба
verdict-delivered = Доставка
verdict-none = Не отчёт
address-now-manual = Адрес был в стоп-листе из-за возврата или на время. Теперь он заблокирован вручную, пока вы его не удалите
email-not-kept = Письмо уже не хранится
export-found = Экспортировать найденное
download-report = Скачать письмо
report-cut = Сохранены только первые 64 КБ.
problem-which-column = Адреса есть в нескольких столбцах: { $name }. Укажите нужный в поле «Столбец».
problem-no-such-column = Такого столбца нет. Укажите название или номер одного из этих: { $name }.
problem-which-sheet = Адреса есть на нескольких листах: { $name }. Укажите нужный в поле «Лист».
problem-no-such-sheet = Такого листа нет. Укажите один из этих: { $name }.
problem-long-row = Строка { $name } длиннее 1 МБ. Поищите незакрытую кавычку.
problem-workbook = Книга повреждена, защищена паролем или слишком велика. Сохраните её как CSV.
problem-no-addresses = В первых строках нет ни одного адреса. Выберите список по адресу на строку, файл CSV или книгу.
skip-open_quote = Открытая здесь кавычка захватывает строки ниже. Уберите её.
skip-above_header = Адрес стоит выше заголовка.
skip-several_in_row = В строке несколько адресов. Запишите каждый на своей строке.
skip-several_in_cell = В ячейке несколько адресов. Запишите каждый на своей строке.
skip-empty_cell = Столбец { $column } пуст.
skip-no_address = { $text } — не адрес электронной почты.
skip-passing_failure = { $text } — временный сбой, а не повод для стоп-листа.
skip-no_failure = { $text } — не повод для стоп-листа.
skip-simulated = Адреса симулятора не попадают в стоп-лист.
skip-bad_list = Такое название рассылки использовать нельзя.
skip-lapsed = Срок записи уже истёк.
skip-bad_expiry = { $text } — не время вида 2026-04-24T10:15:32Z.

## Statistics

stats-hint = Каждый получатель учтён один раз, в день приёма письма ({ $zone }).
grouping = Группировка
by-day = По дням
by-tag = По первому тегу
by-domain = По домену отправителя
by-provider = По сервисам
by-route = По маршрутам
by-project = По проектам
show-statistics = Показать
group-none = (нет)
group-other = (остальные)
rate-of = { $rate } из { $count }
of-recipients =
    { $count ->
        [one] из { $count } получателя
        [few] из { $count } получателей
       *[many] из { $count } получателей
    }
rates-hint = Доли считаются от обработанных. Число открывает список получателей, пока их письма хранятся.
legacy-hint = Сюда входят письма, удалённые ещё версией 0.1. Для них посчитаны события, а не получатели.
other-period-hint = Выберите другие даты.

## For support, and changes of state

content-hidden = Содержимое скрыто
content-hidden-hint = Ваша роль позволяет видеть судьбу письма, но не его текст.
event-project = Проект приостановлен, возобновлён или удалён
event-domain = Изменился статус домена
