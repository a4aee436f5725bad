# Writes r_cases.json: generated formulas, and what R makes of them. The tests need only that file.
#   Rscript r_cases.R
library(splines)
set.seed(12)
n <- 120
pick <- function(...) sample(c(...), 1)
gaps <- function(v) replace(v, sample(n, 12), NA)
data <- data.frame(
  y = round(rnorm(n), 2), x = round(rnorm(n), 2), z = round(rnorm(n), 2),
  a = rep(c("p", "q"), n / 2), b = rep(c("r", "s", "t"), each = n / 3),
  c = rep(c(FALSE, FALSE, TRUE, TRUE), n / 4),
  i = gaps(sample(-4:5, n, TRUE) + 0), j = gaps(sample(0:3, n, TRUE) + 0), k = sample(1:4, n, TRUE) + 0,
  g = gaps(sample(c("u", "v", "w"), n, TRUE)), m = gaps(round(rexp(n), 2)),
  tied = pmin(pmax(round(rnorm(n), 1), -0.3), 0.5)
)

terms_text <- function(depth) {
  if (depth == 0) return(pick("a", "b", "c", "x", "z"))
  part <- function() {
    text <- terms_text(sample(depth, 1) - 1)
    if (nchar(text) == 1 || runif(1) < 0.5) return(text)
    paste0("(", text, pick(rep("", 9), " + 0", " - 1", " + 1"), ")", pick(rep("", 4), "^2", "^3"))
  }
  paste0(part(), pick(" + ", " + ", " + ", ":", ":", " * ", " * ", " / ", " %in% "), part())
}

expression_text <- function() {
  operand <- function() paste0(pick(rep("", 7), "-", "-", "!"), pick("i", "j", "k", "i", "k", "c", "2", "3", "TRUE"), pick(rep("", 5), "^2", "^-1"))
  text <- operand()
  for (step in seq_len(pick(1, 2, 3, 4))) {
    sign <- pick("+", "-", "*", "/", "%%", "%/%", "&", "&", "|", "|", ">", "<=", "==", "!=")
    text <- paste(text, sign, pick(rep(operand(), 8), "g == 'u'", "g %in% c('v', 'w')", "j %in% 1:2"))
  }
  text
}

described <- function(text, fit) {
  form <- terms(fit)
  list(
    formula = text, terms = I(attr(form, "term.labels")), intercept = attr(form, "intercept") == 1,
    n = nobs(fit), fitted = unname(head(fitted(fit), 3)),
    coef = if (!anyNA(coef(fit))) as.list(coef(fit))
  )
}

algebra <- list()
while (length(algebra) < 200) {
  right <- paste0(pick(rep("", 6), "0 + ", "-1 + "), terms_text(pick(1, 2, 3, 3)))
  labels <- attr(terms(as.formula(paste("y ~", right))), "term.labels")
  if (length(labels) > 2 && runif(1) < 0.25) right <- paste(right, "-", pick(labels))
  text <- paste("y ~", right)
  # gramian refuses x*x and x^2 as likely arithmetic.
  if (text %in% names(algebra) || grepl("\\b(\\w) ?([:*/]|%in%) ?\\1\\b", text, perl = TRUE)) next
  fit <- lm(as.formula(text), data)
  found <- described(text, fit)
  # R's coding can miss a direction of its terms, as in x:a + a:b. All their dummies cannot.
  dummies <- lapply(found$terms, function(term) model.matrix(reformulate(c("0", term)), data))
  whole <- lm.fit(do.call(cbind, c(dummies, if (found$intercept) list(1))), data$y)
  if (whole$rank > fit$rank) found[c("fitted", "coef")] <- list(unname(head(whole$fitted.values, 3)), NULL)
  algebra[[text]] <- found
}

expressions <- list()
while (length(expressions) < 150) {
  text <- expression_text()
  value <- function(rows) tryCatch(eval(str2lang(text), rows), error = function(e) NA)
  whole <- value(na.omit(data))
  # gramian refuses a value that is infinite or undefined, where R drops some such rows.
  if (!all(is.finite(whole)) || length(unique(whole)) < 2 || grepl("[ij]\\^-1|(/|%) -?!?[ijcg]", text)) next
  if (any(is.infinite(value(data)))) next
  text <- paste0("y ~ I(", text, ")")
  expressions[[text]] <- described(text, lm(as.formula(text), data))
}

# These learn from every value of their own column, even in rows that i drops.
learning <- c(
  "scale(m)", "scale(m, FALSE)", "scale(m, 0)", "scale(m, 1)", "scale(m, TRUE, FALSE)", "scale(m, 2, 3)",
  "scale(m, scale = 2)", "scale(m, center = FALSE, scale = FALSE)", "scale(log(k)):a", "I(scale(x)^2)",
  "poly(x, 3)", "poly(k, 2) * a", "poly(x, degree = 2, raw = TRUE)", "poly(x, 2):poly(z, 2)",
  "bs(m)", "bs(m, 5)", "bs(m, df = 7)", "bs(x, df = 4, degree = 1)", "bs(x, knots = 0)",
  "bs(x, knots = c(0.5, -0.5), degree = 2)", "bs(tied, df = 5)", "a / bs(x, df = 4)"
)
transforms <- lapply(paste("y ~ i +", learning), function(text) described(text, suppressWarnings(lm(as.formula(text), data))))

json <- function(value, ...) jsonlite::toJSON(value, auto_unbox = TRUE, null = "null", na = "null", digits = I(10), ...)
lines <- function(cases) paste0("[\n", paste(sapply(cases, json), collapse = ",\n"), "\n]")
writeLines(sprintf(
  '{"version": "%s",\n"data": %s,\n"algebra": %s,\n"expressions": %s,\n"transforms": %s}',
  R.version.string, json(data, dataframe = "columns"), lines(algebra), lines(expressions), lines(transforms)
), "r_cases.json")
