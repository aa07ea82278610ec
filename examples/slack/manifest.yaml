# Paste this at https://api.slack.com/apps, under Create New App > From a manifest.
display_information:
  name: Headrace
  description: An assistant that answers in DMs and threads
features:
  bot_user:
    display_name: Headrace
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - chat:write
      - files:read
      - files:write
      - groups:history
      - im:history
      - mpim:history
      - reactions:write
      - users:read
settings:
  # For webhooks, set this to false and add `request_url: https://YOUR-HOST/webhooks/slack` both
  # beside is_enabled and beside bot_events.
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - message.mpim
