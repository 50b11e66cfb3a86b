name: frappe-LR
data: {train: train.csv.gz, validation: validation.csv.gz, test: test.csv.gz, label: label}
fields:
  user: &token {kind: categorical, min_count: 1}
  item: *token
  daytime: *token
  weekday: *token
  isweekend: *token
  homework: *token
  cost: *token
  weather: *token
  country: *token
  city: *token
model: {preset: LR}
train: {learning_rate: 1.6, l2: 0.000003, monitor: auc, oov_rate: 0}
